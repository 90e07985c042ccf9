"""A trace as programs and spreadsheets save it."""

import pytest

from dashboard.replay.traces import reading
from dashboard.replay.traces.reading import read_trace
from dashboard.replay.traces.site import Site
from integrations.cluster.errors import QueuesightError
from integrations.cluster.pods import request_amounts
from tests.clusters import GPU

HEADER = "namespace,name,queue,submitted,seconds,pods,cpu,memory,nvidia.com/gpu,priority"
PLAIN = f"{HEADER}\nvision,train,main,1200,15000,2,2.5,16Gi,4,0\nspeech,tune,main,1520,3600,1,4,,2,-10\n"
SITE = Site({"cpu", "memory", GPU})
SEMICOLONS = PLAIN.replace(",", ";")


def read(content):
    return read_trace(content if isinstance(content, bytes) else content.encode(), "t.csv", SITE)


def with_times(*times):
    return "\n".join([HEADER, *(f'vision,job,main,"{time}",60,1,1,,1,0' for time in times)])


def test_a_row_becomes_a_job():
    train, tune = read(PLAIN).jobs

    [pod_set] = train.pod_sets
    assert (train.namespace, train.name, train.local_queue) == ("vision", "train", "main")
    assert (train.submitted, train.seconds, pod_set.count, tune.priority) == (1200, 15000, 2, -10)
    assert request_amounts(pod_set.template.spec) == {"cpu": 2500, "memory": 16 * 2**30, GPU: 4}


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(SEMICOLONS.replace("2.5", "2,5"), id="semicolons and a decimal comma"),
        pytest.param("sep=;\n" + SEMICOLONS, id="sep line"),
        pytest.param(PLAIN.replace(",", "\t").encode("utf-16"), id="tabs in UTF-16"),
        pytest.param(PLAIN.replace("\n", "\r\n").encode("utf-8-sig"), id="BOM and CRLF"),
        pytest.param(PLAIN.replace("\n", "\r"), id="CR"),
        pytest.param(PLAIN.upper().replace("TRAIN", "train").replace("TUNE", "tune"), id="capitals"),
        pytest.param('Jobs, by name and "queue\n\nname,queue\n' + PLAIN, id="a title"),
        pytest.param(PLAIN.replace("\n", "\n,,,,,,,,,\n \n"), id="empty rows"),
        pytest.param("".join(f",{line},\n" for line in PLAIN.splitlines()), id="empty columns"),
        pytest.param(PLAIN.replace(",", " , "), id="spaces"),
        pytest.param(PLAIN.replace("speech", f"{HEADER}\nspeech"), id="two files joined"),
        pytest.param(PLAIN.replace("15000,2,", "1.5E+04,2.0,").replace("16Gi", "16 GiB"), id="other numbers"),
        pytest.param(PLAIN.replace("15000", '"15,000.00"').replace("3600", "3\u00a0600"), id="groups of digits"),
    ],
)
def test_other_ways_to_save_it_give_the_same_jobs(content):
    assert read(content) == read(PLAIN)


@pytest.mark.parametrize(
    ("times", "written"),
    [
        (("2026-03-04T15:30:00Z", "2026-03-13T00:00:00.5Z"), "2026-03-04T15:30:00Z"),
        (("2026-03-04T17:30:00+02:00", "2026-03-13T02:00:00+02:00"), "2026-03-04T17:30:00+02:00"),
        (("2026-03-04T16:30:00+01:00", "2026-03-13 02:00:00 +0200"), "2026-03-04T15:30:00Z"),
        (("2026-03-04 15:30", "2026-03-13"), "2026-03-04T15:30:00"),
        (("2026/03/04 15:30:00 UTC", "2026/3/13 0:00 UTC"), "2026-03-04T15:30:00Z"),
        (("04.03.2026 15:30", "13.03.26 00:00"), "2026-03-04T15:30:00"),
        (("04/03/2026 15:30", "13/03/2026 00:00"), "2026-03-04T15:30:00"),
        (("3/4/2026 3:30 PM", "3/13/2026 12:00:00 AM"), "2026-03-04T15:30:00"),
        (("4 Mar 2026 15:30", "March 13, 2026"), "2026-03-04T15:30:00"),
    ],
)
def test_dates_are_read_however_they_are_spelt_and_written_back_in_their_zone(times, written):
    trace = read(with_times(*times))

    assert [job.submitted for job in trace.jobs] == [1772638200, 1773360000]
    assert trace.notation.write(1772638200) == written


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN.replace("3600", "soon"), "line 3, column seconds: 'soon' is not a number"),
        (
            "Title\n\n" + PLAIN.replace("\nspeech", "\n\nspeech").replace("3600", ""),
            "line 6, column seconds: it is empty",
        ),
        (PLAIN.replace("3600", "-1"), "line 3, column seconds: '-1' must be from 0"),
        (PLAIN.replace("3600", '"3,600"'), "line 3, column seconds: '3,600' could be 3600 or a fraction"),
        (SEMICOLONS.replace("3600", "3.600"), "line 3, column seconds: '3.600' could be 3600 or a fraction"),
        (PLAIN.replace("15000,2", "15000,0"), "line 2, column pods: '0' must be from 1"),
        (PLAIN.replace("-10", "NaN"), "line 3, column priority: 'NaN' is not a number"),
        (PLAIN.replace("16Gi", "16GB"), "line 2, column memory: '16GB' is not a quantity"),
        (PLAIN.replace("16Gi,4", "16Gi,0.5"), "line 2, column nvidia.com/gpu: '0.5' is not a whole number"),
        (PLAIN.replace("2.5", "-2"), "line 2, column cpu: '-2' is negative"),
        (PLAIN.replace("speech", ""), "line 3, column namespace: it is empty"),
        (PLAIN.replace("2.5", "2,5"), "line 2, column 11: the header has only 10 columns"),
        (PLAIN.replace(",2,-10", ""), "line 3, column nvidia.com/gpu: the row ends before it"),
        (PLAIN.replace("train", '"train'), "line 2: unexpected end of data"),
        (PLAIN.replace("1200", "1772638200000"), "line 2, column submitted: .* milliseconds"),
        (with_times("46085.6458", "46094"), "line 2, column submitted: .* a spreadsheet's number for a date"),
        (with_times("03/04/2026", "05/04/2026"), "line 2, column submitted: .* its day or its month first"),
        (with_times("13/04/2026", "04/13/2026"), "line 3, column submitted: .* is not a time"),
        (with_times("2026-02-30"), "line 2, column submitted: .* is not a time"),
        (with_times("2026-03-04", "20260305"), "line 3, column submitted: .* is not a date"),
        (with_times("5", "2026-03-04"), "line 3, column submitted: .* the first row has seconds"),
        (with_times("2026-03-04T10:00Z", "2026-03-04T11:00"), "line 3, column submitted: .* only one has a time zone"),
        (PLAIN.replace(GPU, "nvidia.com/gpus"), "line 1, column nvidia.com/gpus: .* Call it nvidia.com/gpu"),
        (PLAIN.replace(GPU, "GPUs"), "column gpus: .* Call it nvidia.com/gpu"),
        (PLAIN.replace("memory", "Memory (GiB)"), r"column memory \(gib\): .* Call it memory"),
        (PLAIN.replace("memory", "memroy"), "column memroy: .* Call it memory"),
        (PLAIN.replace("priority", "priorty"), "column priorty: .* Call it priority"),
        (PLAIN.replace("memory", "cpu"), "column cpu: the header has it twice"),
        (PLAIN.replace("seconds", "duration"), "line 1: the header lacks seconds"),
        ("namespace,name,queue,submitted,seconds\na,b,c,1,1", "the header has no resource"),
        (HEADER, "has a header, but no jobs"),
        ("", "has no header"),
        (b"PK\x03\x04...", "is a workbook"),
    ],
)
def test_a_fault_is_named_by_line_and_column(content, message):
    with pytest.raises(QueuesightError, match=message):
        read(content)


def test_columns_that_are_ignored_or_missing_are_named():
    trace = read(PLAIN.replace("priority", "ticket"))

    assert [job.priority for job in trace.jobs] == [0, 0]
    assert trace.notes == [
        "The trace has no column priority, so it is 0 for every job.",
        "These columns are not resources of the set-up, and were ignored: ticket.",
    ]


@pytest.mark.parametrize("limit", ["MAX_JOBS", "MAX_BYTES"])
def test_a_trace_beyond_a_limit_is_refused(monkeypatch, limit):
    monkeypatch.setattr(reading, limit, 1)

    with pytest.raises(QueuesightError, match="Split"):
        read(PLAIN)


def test_yunikorns_jobs_in_an_export_are_left_out_and_counted():
    header, kueues, yunikorns = PLAIN.splitlines()
    trace = read(f"{header},state,ended,run_seconds,scheduler\n{kueues},,,,Kueue\n{yunikorns},,,,YuniKorn\n")

    assert ([job.name for job in trace.jobs], trace.assumed.under_yunikorn) == (["train"], 1)
