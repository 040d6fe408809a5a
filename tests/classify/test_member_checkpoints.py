import json

from textlathe.classify.members.ngram import NgramMember
from textlathe.classify.members.probe import ProbeMember


def test_resumed_run_keeps_a_finished_member_and_its_reason(
    run_cli, encoder_directory, make_dataset, write_csv, tmp_path, monkeypatch
):
    path = write_csv("tickets.csv", ["text", "label"], *make_dataset(60))
    command = ["train", path, "--model", "ngram", "--model", "probe"]
    command += ["--encoder", encoder_directory, "--out", tmp_path / "model", "--json"]

    def interrupt_fit(self, context):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(ProbeMember, "fit", interrupt_fit)
        assert run_cli(*command).code != 0
    monkeypatch.setattr(NgramMember, "fit", None)
    ngram, probe = json.loads(run_cli(*command, "--resume").out)["members"]
    assert "all 60 rows fit" in ngram["reason"]
    assert "can embed 60 rows" in probe["reason"]
