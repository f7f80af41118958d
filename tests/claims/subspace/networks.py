"""Parse an experiment's records, with the assertions that every check of them makes."""

from taskspace.studies.subspace.networks import CONDITIONS, parse_networks


def load_networks(results):
    """Return the converged networks. Each must match its job, and differ from its controls."""
    networks = parse_networks(results)
    pairs = zip(results.jobs, results.records, strict=True)
    expected = [(job.settings, job.seed) for job, record in pairs if not record.convergence_error]
    assert [(network.settings, network.seed) for network in networks] == expected
    for network in networks:
        spectra = {tuple(condition(network).spectrum) for condition in CONDITIONS.values()}
        assert len(spectra) == 4, "a control repeats another condition's spectrum"
    return networks
