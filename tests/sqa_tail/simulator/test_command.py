import json
import subprocess
import sys
import time
from urllib.request import urlopen

import pytest

from sqa_tail.simulator import Truth
from sqa_tail.simulator.command import main


def announced_ids(directory):
    lines = (directory / "events.jsonl").read_text().splitlines()
    return sorted(json.loads(line)["activationId"] for line in lines)


def test_a_backfill_leaves_its_truth_in_a_file(tmp_path):
    aim = ["--fault-rate", "1", "--fault", "log-late", "--fault-cdn", "akamai"]
    places = ["--dir", str(tmp_path), "--truth", str(tmp_path / "truth.jsonl")]
    assert main(["--backfill", "200", *aim, *places]) == 0
    truth = Truth.read(tmp_path / "truth.jsonl")
    assert sorted(entry.activation_id for entry in truth.announced) == announced_ids(tmp_path)
    planted = {(entry.fault, entry.crawl.cdn, *entry.claims) for entry in truth.planted}
    assert planted == {("log-late", "akamai", "C7")}


def test_a_truth_file_can_be_read_while_a_line_is_half_written(tmp_path):
    path = tmp_path / "truth.jsonl"
    main(["--backfill", "3", "--dir", str(tmp_path), "--truth", str(path)])
    path.write_bytes(path.read_bytes()[:-20])
    assert len(Truth.read(path).announced) == 2


def test_the_process_serves_and_runs_until_sigterm(tmp_path):
    truth = tmp_path / "truth.jsonl"
    flags = ["--live", "50", "--api", "0", "--deadline", "1", "--dir", tmp_path, "--truth", truth]
    command = [sys.executable, "-m", "sqa_tail.simulator", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            with urlopen(f"{process.stdout.readline().strip()}/health/ready") as response:
                assert response.status == 200
            while not Truth.read(truth).announced:
                time.sleep(0.05)
        finally:
            process.terminate()
    assert process.returncode == 0
    assert sorted(e.activation_id for e in Truth.read(truth).announced) == announced_ids(tmp_path)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--dir DIR", "nothing to do"),
        ("--backfill 5", "nowhere to write"),
        ("--backfill -5 --dir DIR", "invalid count value"),
        ("--backfill 5 --count 5 --dir DIR", "--count needs --live"),
        ("--live 0 --dir DIR", "above 0"),
        ("--backfill 5 --dir DIR --fault nope", "no fault is named 'nope'"),
        ("--backfill 5 --dir DIR --fault-revision 9", "must be a --revision"),
    ],
)
def test_bad_flags_exit_2_with_the_cause(tmp_path, capsys, flags, cause):
    with pytest.raises(SystemExit) as stopped:
        main([str(tmp_path) if flag == "DIR" else flag for flag in flags.split()])
    assert stopped.value.code == 2
    assert cause in capsys.readouterr().err
