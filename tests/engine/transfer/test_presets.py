import pytest

from taskspace.transfer import PRESETS, Preset


def test_the_presets_have_the_published_values_and_list_all_others_as_our_choices():
    paper, released = PRESETS["paper"], PRESETS["released"]
    tracking = released.settings.tracking
    assert tracking.epochs * tracking.steps_per_epoch * tracking.rate == pytest.approx(16)
    assert paper.settings.tracking.epochs * paper.settings.tracking.steps_per_epoch == 42_000
    assert {"tracking.rate", "epsilon", "proximal", "head"} <= set(paper.our_choices)
    for preset in paper, released:
        all_names = Preset(preset.settings).our_choices
        assert sorted(preset.our_choices + preset.reported.split()) == sorted(all_names)
