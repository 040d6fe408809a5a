import math

import pytest

from textlathe.classify.planning.retention import compute_required_reductions


@pytest.fixture
def get_reductions(simulate_plan):
    """Return the required reductions by member name, for the members of a long run."""
    members = simulate_plan(3600, has_torch=False).members

    def get_reductions(row_count, excluded_text="no member"):
        context = simulate_plan(row_count=row_count, class_count=2).context
        selected = [member for member in members if excluded_text not in member.name]
        reductions = compute_required_reductions(selected, context, row_count)
        return {selected[index].name: reduction for index, reduction in reductions.items()}

    return get_reductions


def test_cascade_members_are_kept_and_large_encoders_need_evidence(get_reductions):
    assert get_reductions(1000) == {
        "ngram": -math.inf,
        "probe-potion-base-8M": -math.inf,
        "probe-all-MiniLM-L6-v2": -math.inf,
        "probe-all-mpnet-base-v2": 2,
        "probe-e5-base-v2": 2,
    }


def test_no_member_is_kept_for_a_cascade_that_has_too_few_rows(get_reductions):
    assert get_reductions(200) == {"probe-all-mpnet-base-v2": 2, "probe-e5-base-v2": 2}


def test_ngram_needs_evidence_on_few_rows_only_beside_a_pretrained_model(get_reductions):
    assert get_reductions(20, excluded_text="base") == {"ngram": 2}
    assert get_reductions(20, excluded_text="probe") == {}
