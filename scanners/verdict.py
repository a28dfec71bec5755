# SPDX-License-Identifier: MIT
"""What a scan's findings are grounds for, in one image or several."""

from collections import Counter
from collections.abc import Sequence

from keytrace.model.finding import Finding, KeyMatch
from keytrace.model.scan_result import ImageReport, ScanResult, SecretReport
from keytrace.model.verdict import Grounds, decide

READ_WHOLE = ("every_byte_read",)


def image_grounds(images: Sequence[ImageReport]) -> Grounds:
    problems = [problem for image in images for problem in image.problems]
    empty = [i.path for i in images if not i.bytes_scanned and not i.problems]
    doubts = [*problems, *(f"{path} holds no bytes to scan." for path in empty)]
    return Grounds(doubts=doubts, controls={"every_byte_read": not problems})


def scan_grounds(
    images: Sequence[ImageReport], secrets: Sequence[SecretReport], findings: Sequence[Finding]
) -> Grounds:
    """With known secrets, only the findings that are tied to them count."""
    if not secrets:
        found = ["key structures were found"] if findings else []
        return image_grounds(images) | Grounds(found, covered="no key structure found")
    chance = {secret.name: secret.chance_match for secret in secrets}
    leaked: dict[str, None] = {}
    doubts = [
        f"{secret.name} is not distinctive: it is short, patterned or published, so any image "
        "may hold it. Test with a random key."
        for secret in secrets
        if not secret.distinctive
    ]
    for finding in findings:
        if finding.secret is not None:
            if excuse := _excuse(finding, chance[finding.secret]):
                doubts.append(f"Part of {finding.secret} was found, but {excuse}")
            else:
                leaked[finding.secret] = None
    shortest = max(secret.shortest_detectable for secret in secrets)
    return image_grounds(images) | Grounds(
        [f"key material of {', '.join(leaked)} was found"] if leaked else [],
        list(dict.fromkeys(doubts)),
        covered=f"no key material found; any lone fragment of {shortest} bytes would have shown",
    )


def _excuse(finding: Finding, chance_match: int) -> str | None:
    if not isinstance(finding, KeyMatch):
        return None
    if finding.ordinary:
        return "ordinary text could explain it. Test with a passphrase of random characters."
    # Decoys that match as well as the secret show that the chance model does not fit it.
    if not finding.pieces and (finding.length or 0) <= chance_match:
        return "its decoys match as well. Test with a random key."
    return None


def unreadable(path: str, cause: str) -> ScanResult:
    """The result for an image, among several, that could not be opened."""
    images = [ImageReport(path=path, format="unreadable", bytes_scanned=0, problems=[cause])]
    verdict, reason = decide(image_grounds(images), READ_WHOLE)
    return ScanResult(verdict=verdict, reason=reason, images=images)


def combine(results: Sequence[ScanResult]) -> ScanResult:
    """The result for several images that were scanned for the same secrets."""
    secrets: dict[str, SecretReport] = {}
    markers: dict[str, Counter[str]] = {}
    for result in results:
        for secret in result.secrets:
            known = secrets.setdefault(secret.name, secret.model_copy())
            for length in ("longest_match", "chance_match", "shortest_detectable"):
                setattr(known, length, max(getattr(known, length), getattr(secret, length)))
        for name, counts in result.markers.items():
            markers.setdefault(name, Counter()).update(counts)
    images = [image for result in results for image in result.images]
    findings = [finding for result in results for finding in result.findings]
    # One image's decoys take nothing away from a leak in another.
    alone = Grounds([result.reason for result in results if result.verdict == "leak"])
    together = scan_grounds(images, list(secrets.values()), findings)
    verdict, reason = decide(together | alone, READ_WHOLE)
    return ScanResult(
        verdict=verdict,
        reason=reason,
        images=images,
        secrets=list(secrets.values()),
        findings=findings,
        findings_omitted=sum(result.findings_omitted for result in results),
        markers={name: dict(counts) for name, counts in markers.items()},
    )
