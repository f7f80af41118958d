"""Read and write each experiment's registered protocols, in `results/protocols/CLAIM.json`.

A registration has the rule's text and not its code, which the claim's checks test on synthetic
records.
"""

import json

from paperaudit.claims import Claim
from paperaudit.protocols import FlatProtocol, flatten_protocol
from paperaudit.records import Scale
from taskspace.errors import InputError
from taskspace.experiments.records import RecordStore
from taskspace.studies.migration import migrate_settings


def build_protocol(claim: Claim, scale: Scale) -> FlatProtocol:
    """Return the protocol that the spec gives `claim` at `scale`, with current setting names."""
    assert claim.experiment is not None
    given = {"given": claim.given} if claim.given else {}
    return migrate_settings(flatten_protocol(claim.experiment, scale)) | given


def read_registration(claim_id: str, store: RecordStore) -> dict[str, FlatProtocol]:
    """Return the registered protocol of each scale. It is empty if the claim is not registered."""
    try:
        protocols = json.loads(store.read(f"protocols/{claim_id}") or "{}")
        return {scale: dict(protocol) for scale, protocol in protocols.items()}
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"results/protocols/{claim_id}.json is damaged; restore it") from error


def write_registration(claim: Claim, store: RecordStore) -> None:
    """Register the protocol of each scale of `claim` that can give a verdict."""
    scales = claim.experiment.scales if claim.experiment else {}
    protocols = {scale: build_protocol(claim, scale) for scale in scales if scale != "smoke"}
    text = json.dumps(protocols, ensure_ascii=False, indent=1) + "\n"
    store.write(f"protocols/{claim.id}", text.encode())
