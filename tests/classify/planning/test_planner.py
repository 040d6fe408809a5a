from dataclasses import replace

import pytest

from textlathe.classify.planning.encoder_catalog import ENCODER_CATALOG, select_encoders
from textlathe.classify.planning.policy import DEFAULT_POLICY
from textlathe.classify.planning.state import MemberFitted, ModelUnavailable, PlannerState
from textlathe.errors import InputError
from textlathe.runs.run_state import RunState
from textlathe.runtime.bounds import Bounds
from textlathe.runtime.hub import ModelUnavailableError

MINILM_6 = "sentence-transformers/all-MiniLM-L6-v2"
MINILM_12 = "sentence-transformers/all-MiniLM-L12-v2"
MPNET = "sentence-transformers/all-mpnet-base-v2"
E5_SMALL = "intfloat/e5-small-v2"
E5_BASE = "intfloat/e5-base-v2"
POTION = "minishlab/potion-base-8M"


@pytest.fixture
def simulate_untimed(simulate_plan):
    """Return a simulation whose default budget is given, so that no member is planned oversized."""

    def simulate_untimed(seconds, **scenario):
        budget_policy = replace(DEFAULT_POLICY.budget, default_seconds=Bounds(seconds, seconds))
        return simulate_plan(policy=replace(DEFAULT_POLICY, budget=budget_policy), **scenario)

    return simulate_untimed


@pytest.mark.parametrize("seconds", [60, 600, 7200])
@pytest.mark.parametrize("row_count", [30, 3000, 1_000_000])
@pytest.mark.parametrize(
    ("class_count", "token_count", "has_pairs"), [(2, 12, False), (10, 900, False), (3, 30, True)]
)
def test_plan_fits_its_budget(
    simulate_untimed, seconds, row_count, class_count, token_count, has_pairs
):
    run = simulate_untimed(
        seconds,
        row_count=row_count,
        class_count=class_count,
        token_count=token_count,
        has_pairs=has_pairs,
    )
    assert run.kinds[0] == "ngram"
    assert len(run.members) > 1
    assert run.elapsed_seconds <= 1.1 * seconds


def test_probe_is_skipped_if_its_minimum_rows_exceed_the_budget(simulate_untimed):
    scenario = {"row_count": 20_000, "class_count": 5000}
    assert "probe" not in simulate_untimed(120, **scenario).kinds
    assert simulate_untimed(120, **scenario, models=("probe",)).kinds[0] == "probe"


def test_encoders_grow_with_the_budget(simulate_untimed):
    short_run_encoders = {member.pretrained_model for member in simulate_untimed(60).members}
    long_run_encoders = {member.pretrained_model for member in simulate_untimed(600).members}
    assert MINILM_6 in short_run_encoders
    assert MPNET in long_run_encoders - short_run_encoders


@pytest.mark.parametrize(("seconds", "expected_span"), [(10, 0), (18, 100), (60, 1000)])
def test_character_span_shrinks_with_the_budget(simulate_untimed, seconds, expected_span):
    assert simulate_untimed(seconds, class_count=77).members[0].character_span == expected_span


def test_long_texts_are_read_in_windows_if_the_budget_allows(simulate_untimed):
    def count_read_tokens(seconds, **scenario):
        members = simulate_untimed(seconds, row_count=2000, **scenario).members
        return max(member.windows * member.max_tokens for member in members[1:])

    assert count_read_tokens(60, token_count=3000) <= 512
    assert count_read_tokens(7200, token_count=3000) > 512
    assert count_read_tokens(7200, token_count=100) <= 512
    assert count_read_tokens(7200, token_count=3000, has_pairs=True) <= 512


def get_probe_encoders(run):
    probes = [member for member in run.members if member.kind == "probe"]
    return [probe.encoder for probe in probes if probe.encoder != POTION]


def test_static_table_precedes_the_transformers_unless_it_cannot_help(simulate_plan):
    def has_static_probe(**scenario):
        return simulate_plan(300, **scenario).members[1].encoder == POTION

    assert has_static_probe()
    assert has_static_probe(has_pairs=True, has_torch=False)
    assert not has_static_probe(has_pairs=True)
    assert not has_static_probe(row_count=20, class_count=2)
    assert not has_static_probe(is_multilingual=True)


def test_large_probes_follow_the_small_ones_in_order_of_their_scores(simulate_untimed):
    topic_run = simulate_untimed(900, encoder_scores={MINILM_6: 0.9})
    assert get_probe_encoders(topic_run) == [MINILM_6, E5_SMALL, MPNET, E5_BASE]
    sentiment_run = simulate_untimed(900, encoder_scores={E5_SMALL: 0.9})
    assert get_probe_encoders(sentiment_run) == [MINILM_6, E5_SMALL, E5_BASE, MPNET]
    assert get_probe_encoders(simulate_untimed(900, encoders=(MPNET,))) == [MPNET]


def test_short_budget_gives_both_small_encoders_fewer_rows(simulate_plan):
    run = simulate_plan(25, row_count=4000, class_count=2, device="float32")
    assert get_probe_encoders(run) == [MINILM_6, E5_SMALL]
    assert all(1000 < member.rows < 4000 for member in run.members[2:])


@pytest.mark.parametrize("budget_seconds", [None, 3600])
def test_few_rows_get_no_large_encoder(simulate_plan, budget_seconds):
    run = simulate_plan(budget_seconds, row_count=20, class_count=2)
    assert get_probe_encoders(run) == [MINILM_6, E5_SMALL]


@pytest.mark.parametrize("has_torch", [True, False])
@pytest.mark.parametrize("seconds", [30, 60, 120, 240])
@pytest.mark.parametrize(
    ("row_count", "class_count", "has_pairs"),
    [(4000, 4, False), (4000, 3, True), (60_000, 2, False)],
)
def test_timed_plan_uses_most_of_its_budget(
    simulate_plan, has_torch, seconds, row_count, class_count, has_pairs
):
    run = simulate_plan(
        seconds,
        row_count=row_count,
        class_count=class_count,
        has_pairs=has_pairs,
        has_torch=has_torch,
        device="float32",
    )
    assert run.elapsed_seconds > 0.75 * seconds
    assert has_torch or "encoder" not in run.kinds


def test_probe_that_is_faster_than_estimated_still_uses_the_budget(simulate_plan):
    run = simulate_plan(60, token_count=250, device="float32", slowdown=0.6)
    assert run.members[-1].encoder == MINILM_6
    assert run.elapsed_seconds > 0.9 * 60


def test_slow_probe_reduces_the_rows_of_the_next_one(simulate_plan):
    scenario = {"row_count": 200_000, "class_count": 2, "has_torch": False}
    later_probe = simulate_plan(600, **scenario).members[3]
    assert simulate_plan(600, slowdown=2, **scenario).members[3].rows < 0.6 * later_probe.rows


def test_underperforming_probe_leaves_the_time_to_fine_tuning(simulate_untimed):
    def get_fine_tuning_fraction(probe_score):
        run = simulate_untimed(300, probe_score=probe_score)
        return run.members[-1].cost(run.context) / 300

    assert get_fine_tuning_fraction(0.6) > 0.7 > get_fine_tuning_fraction(0.75)


def test_pairs_give_most_of_the_time_to_a_cross_encoder(simulate_untimed):
    run = simulate_untimed(120, class_count=3, has_pairs=True)
    assert run.kinds[-1] == "encoder"
    assert run.members[-1].cost(run.context) > 0.6 * 120


def test_short_fine_tuning_run_is_validated_only_at_its_end(simulate_untimed):
    def get_training(seconds):
        scenario = {"models": ("encoder",), "encoders": (MINILM_6,), "row_count": 4000}
        return simulate_untimed(seconds, **scenario).members[0].training

    short_training = get_training(26)
    assert 1 < short_training.epochs < 2
    assert short_training.validate_every > short_training.epochs * 4000 / short_training.step_rows
    assert get_training(300).validate_every is None


def test_short_run_of_a_small_encoder_trains_only_upper_attention(simulate_untimed):
    def get_freezing(seconds, encoder):
        scenario = {"models": ("encoder",), "encoders": (encoder,), "row_count": 4000}
        member = simulate_untimed(seconds, **scenario).members[0]
        return member.attention_only, member.frozen_layers

    assert get_freezing(20, MINILM_6) == (True, 2)
    assert get_freezing(300, MINILM_6) == (False, 0)
    assert not get_freezing(20, "bert-base")[0]


def test_multilingual_data_gets_multilingual_encoders(simulate_untimed):
    members = simulate_untimed(900, is_multilingual=True).members[1:]
    assert members
    assert all("multilingual" in member.encoder for member in members)


def test_requested_member_runs_even_on_few_rows(simulate_untimed):
    run = simulate_untimed(60, row_count=40, models=("encoder",), encoders=(E5_SMALL,))
    assert [(member.kind, member.encoder) for member in run.members] == [("encoder", E5_SMALL)]


def test_requested_member_reads_every_row_without_a_deadline(simulate_untimed):
    assert simulate_untimed(300, row_count=500_000).members[2].rows < 100_000
    assert simulate_untimed(300, row_count=500_000, models=("encoder",)).members[0].rows is None


def test_stage_chooses_again_after_a_failed_download(simulate_plan):
    run = simulate_plan(900, models=("encoder",), failing_models=(MPNET,))
    assert [member.encoder for member in run.members] == [MINILM_12]
    with pytest.raises(ModelUnavailableError):
        simulate_plan(900, models=("encoder",), encoders=(MPNET,), failing_models=(MPNET,))


@pytest.mark.parametrize(
    ("kind", "model"), [("bilstm", MINILM_6), ("gpt", "openai-community/openai-gpt")]
)
def test_stage_without_an_alternative_is_skipped_after_a_failed_download(
    simulate_plan, kind, model
):
    run = simulate_plan(models=("ngram", kind), failing_models=(model,))
    assert run.kinds == ["ngram"]
    assert run.messages[-1].endswith(f"The model {model} is unavailable.")


def test_resumed_run_repeats_the_recorded_members_and_reasons(simulate_plan, tmp_path):
    directory = tmp_path / "state"
    first = simulate_plan(300, run_state=RunState(directory, fingerprint={}))
    resumed = simulate_plan(300, device="cuda", run_state=RunState(directory, fingerprint={}))
    assert resumed.planned_members == first.planned_members
    assert simulate_plan(300, device="cuda").members != first.members
    assert first.planned_members[0].reason == (
        "It is the fastest baseline, and with character_span=1000 all 10,000 rows fit in memory "
        "and in the 1 min 0 s allotted."
    )


def test_state_update_returns_a_new_state(simulate_plan):
    member = simulate_plan().members[1]
    initial = PlannerState()
    updated = initial.update(MemberFitted(member=member, score=0.5, estimated_seconds=3))
    updated = updated.update(ModelUnavailable(MPNET))
    assert initial == PlannerState()
    assert updated.estimated_seconds == 3
    assert updated.unavailable_models == {MPNET}
    assert updated.get_used_models("probe") == {member.encoder}
    assert updated.get_best_score(lambda fitted: fitted.kind == "probe") == 0.5
    assert updated.get_best_score(lambda fitted: fitted.kind == "ngram") is None


def test_catalog_lists_encoders_from_the_largest_to_the_smallest():
    parameter_counts = [record.size.parameter_count for record in ENCODER_CATALOG.values()]
    assert parameter_counts == sorted(parameter_counts, reverse=True)


def test_catalog_falls_back_to_the_other_language():
    assert select_encoders("topic_probe", {MINILM_6}, is_multilingual=True) == (MINILM_6,)


def test_members_that_need_labels_are_excluded_without_labels(simulate_plan):
    assert simulate_plan(has_labels=False).members == []
    with pytest.raises(InputError, match="'ngram' needs labels"):
        simulate_plan(has_labels=False, models=("ngram",))
