# SPDX-License-Identifier: MIT
"""From findings to a verdict, for one image or several."""

from collections import Counter
from collections.abc import Sequence

from keytrace.model.finding import Finding, ImageReport, ScanResult, SecretReport, Verdict


def judge(
    images: Sequence[ImageReport], secrets: Sequence[SecretReport], findings: Sequence[Finding]
) -> tuple[Verdict, str]:
    """With known secrets, only the findings that are tied to them decide."""
    if findings and not secrets:
        return "leak", "key structures were found"
    tied = [finding for finding in findings if finding.secret is not None]
    by_name = {secret.name: secret for secret in secrets}
    if leaked := {f.secret: None for f in tied if f.secret and _convicts(f, by_name[f.secret])}:
        return "leak", f"key material of {', '.join(leaked)} was found"
    doubts = [problem for image in images for problem in image.problems]
    doubts += [
        f"{i.path} holds no bytes to scan."
        for i in images
        if not i.bytes_scanned and not i.problems
    ]
    doubts += [
        f"{secret.name} is not distinctive: it is short, patterned or published, so any image "
        "may hold it. Test with a random key."
        for secret in secrets
        if not secret.distinctive
    ]
    doubts += [
        f"Part of {name} was found, but its decoys match as well. Test with a random key."
        for name in dict.fromkeys(finding.secret for finding in tied if not finding.ordinary)
    ]
    doubts += [
        f"Part of {name} was found, but ordinary text could explain it. "
        "Test with a passphrase of random characters."
        for name in dict.fromkeys(finding.secret for finding in tied if finding.ordinary)
    ]
    if doubts:
        return "inconclusive", " ".join(doubts)
    if not secrets:
        return "clean", "no key structure found"
    shortest = max(secret.shortest_detectable for secret in secrets)
    return "clean", f"no key material found; any lone fragment of {shortest} bytes would have shown"


def _convicts(finding: Finding, secret: SecretReport) -> bool:
    """Decoys that match as well as the secret show that the chance model does not fit it."""
    if finding.ordinary:
        return False
    is_plain_match = finding.kind == "key-match" and not finding.pieces
    return not is_plain_match or (finding.length or 0) > secret.chance_match


def unreadable(path: str, cause: str) -> ScanResult:
    """The result for an image, among several, that could not be opened."""
    image = ImageReport(path=path, format="unreadable", bytes_scanned=0, problems=[cause])
    return ScanResult(verdict="inconclusive", reason=cause, images=[image])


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
    verdict, reason = judge(images, list(secrets.values()), findings)
    # One image's decoys take nothing away from a leak in another.
    if verdict != "leak" and (leak := next((r for r in results if r.verdict == "leak"), None)):
        verdict, reason = leak.verdict, leak.reason
    return ScanResult(
        verdict=verdict,
        reason=reason,
        images=images,
        secrets=list(secrets.values()),
        findings=findings,
        findings_omitted=sum(result.findings_omitted for result in results),
        markers={name: dict(counts) for name, counts in markers.items()},
    )
