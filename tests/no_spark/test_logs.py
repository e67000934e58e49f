import bz2
import gzip
import json
import lzma
import os
import re
from datetime import datetime, timedelta, timezone

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from vaws_spark.errors import LogError
from vaws_spark.logs import SCHEMA, LogOptions, files, read_log


def utc(*parts):
    return datetime(*parts, tzinfo=timezone.utc)


A, B = "192.0.2.1", "198.51.100.7"
WHEN = utc(2024, 1, 13, 15, 4, 5)
EPOCH = int(WHEN.timestamp())
FLOW = dict.fromkeys(SCHEMA.names) | {"time": WHEN, "source": A, "destination": B, "port": 443}
HEADER = "time,src,dst,port\n"
ROW = f"2024-01-13 15:04:05,{A},{B},443\n"
ZEEK = (
    "#separator \\x09\n#unset_field\t-\n#fields\tts\tid.orig_h\tid.resp_h\tid.resp_p\tproto\tnote\n"
    f'#types\ttime\taddr\taddr\tport\tenum\tstring\n{EPOCH}.000000\t{A}\t{B}\t443\ttcp\t"odd\n'
    "#close\t2024-01-13-16-00-00\n"
)
ZEEK_JSON = json.dumps({"ts": EPOCH + 0.0, "id.orig_h": A, "id.resp_h": B, "id.resp_p": 443}) + "\n"
FAILED = f"Failed password for root from {A} port 50000 ssh2"

quick = settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture(params=[16, files.BLOCK_SIZE], ids=["tiny blocks", "one block"])
def read(request, tmp_path, monkeypatch):
    """Tiny blocks take the vectorised paths, and put a boundary between most lines."""
    monkeypatch.setattr(files, "BLOCK_SIZE", request.param)

    def read(content, needs="port", modified=WHEN, **options):
        path = tmp_path / "log"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        os.utime(path, (modified.timestamp(),) * 2)
        batches = read_log(path, needs, LogOptions(**options))
        return pa.Table.from_batches(batches, SCHEMA).to_pylist()

    return read


def column(rows, name):
    return [row[name] for row in rows]


def with_times(*times):
    return HEADER + "".join(f'"{time}",{A},{B},443\n' for time in times)


def syslog(*messages, stamp="Jan 13 15:04:05"):
    return "".join(f"{stamp} gate sshd[7]: {message}\n" for message in messages)


def parquet(columns, **options):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(columns), sink, **options)
    return sink.getvalue().to_pybytes()


FORMATS = {
    "plain": HEADER + ROW,
    "zeek": ZEEK,
    "zeek with another separator": ZEEK.replace("\\x09", "\\x5e").replace("\t", "^"),
    "zeek json": ZEEK_JSON,
    "json array, an object to a line": f"[\n{ZEEK_JSON.strip()},\n]\n",
    "ecs": json.dumps(
        {"@timestamp": WHEN.isoformat(), "source": {"ip": A}, "destination": {"ip": B, "port": 443}}
    ),
    "suricata": json.dumps(
        {
            "timestamp": "2024-01-13T16:04:05.000000+0100",
            "src_ip": A,
            "dest_ip": B,
            "dest_port": 443,
        }
    ),
    "cicflowmeter": f" Source IP,Dst IP,Dst Port,Timestamp\n{A},{B},443,13/01/2024 03:04:05 PM",
    "nfdump": f"ts,sa,da,dp\n{ROW}Summary\nflows,bytes,packets,avg_bps,avg_pps\n1,2,3,4,5\n",
    "argus": f"StartTime,SrcAddr,DstAddr,Dport\n2024/01/13 15:04:05.000000,{A},{B},0x01bb\n",
    "vpc": f"version srcaddr dstaddr dstport protocol start end\n2 {A} {B} 443 6 {EPOCH} 0\n",
    "vpc with no header": f"2 123456789010 eni-1 {A} {B} 5 443 6 1 40 {EPOCH} 0 ACCEPT OK\n",
    "date and time": f"Date;Time;Source;Destination;Port\n13.01.2024;15:04:05;{A};{B};443,0\n",
    "excel": f"\ufeffTime by source and port\r\n\r\n{HEADER.upper()},,,\r\n{ROW}{HEADER}",
    "quoted": f'"time","src","dst","port",note\n"{EPOCH}", "{A}","{B}","443.0","a\n""b"",\nc"\n',
    "trailing separator": HEADER + ROW.replace("\n", ",\n"),
    "parquet": parquet({"time": [WHEN], "source": [{"ip": A}], "dst": [B], "port": [443.0]}),
}


@pytest.mark.parametrize("name", FORMATS)
def test_formats(read, name):
    assert read(FORMATS[name]) == [FLOW]


@pytest.mark.parametrize(
    "compress",
    [gzip.compress, bz2.compress, lzma.compress, lambda data: pa.compress(data, "zstd", True)],
)
def test_compression_is_told_by_content(read, compress):
    assert read(compress(ZEEK.encode()) * 2) == [FLOW, FLOW]
    assert read(compress(FORMATS["parquet"])) == [FLOW]
    with pytest.raises(LogError, match="damaged"):
        read(compress(ZEEK.encode())[:-12])


@pytest.mark.parametrize("content", ["", "\n \n", HEADER, "-- No entries --\n", gzip.compress(b"")])
def test_an_empty_log_yields_nothing(read, content):
    assert read(content) == []


def test_a_new_header_moves_the_columns(read):
    assert read(f"{HEADER}{ROW}time,dst,src,port\n{EPOCH},{B},{A},443\n") == [FLOW, FLOW]


def test_bad_rows_are_problems_with_their_lines(read):
    bad = f'\nsoon,{A},{B},1\n1,192.0.2,{B},1\n1,{A},{B},65536\n1,{A}\n1,{A},{B},"4\n'
    rows = read(ROW + HEADER + bad + ROW)
    assert column(rows, "problem") == [
        "line 1: a row above the header",
        "line 4: the time 'soon' cannot be read",
        "line 5: the source '192.0.2' cannot be read",
        "line 6: the port '65536' cannot be read",
        "line 7: 2 fields, where the header has 4",
        "line 8: a quoted field is cut short, or too long",
        None,
    ]
    assert column(rows, "time") == [None] * 6 + [WHEN]


@pytest.mark.timeout(10)
def test_a_long_bad_line_is_quick(read):
    assert column(read(f"{HEADER}{'1' * 900_000}\n{ROW}"), "time") == [None, WHEN]


def test_bad_json_lines_are_problems(read):
    lines = [ZEEK_JSON, "null\n", ZEEK_JSON.replace("443", '"443"'), "{}\n", ZEEK_JSON[:30]]
    assert column(read("".join(lines)), "problem") == [
        None,
        "line 2: not a whole JSON object",
        None,
        "line 4: no time",
        "line 5: not a whole JSON object",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            f"time,src,svc\n1,{A},2\n",
            "no port column. Its columns are 'time', 'src', 'svc'. .*port=",
        ),
        (ZEEK_JSON.replace("id.resp_p", "svc"), "no port column.*'svc'"),
        ("time,src,port,port\n", "two columns"),
        (with_times("soon"), "no row can be read, from line 2.*--time-format"),
        (with_times("2024-01-13"), "no row can be read"),
        (with_times("45304.63"), "line 2: the time '45304.63'.*--time-format s"),
        (json.dumps([{"ts": 1}], indent=1), "jq"),
        ((HEADER + ROW).encode("utf-16"), "UTF-8"),
        (syslog(FAILED), "syslog"),
        (HEADER + "x" * (3 << 20), "line 2 is over the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals_name_the_file_and_the_cause(read, content, message):
    with pytest.raises(LogError, match=f"Cannot read .*log: .*{message}"):
        read(content)


@pytest.mark.parametrize(
    "options",
    [{"columns": {"prot": "x"}}, {"timezone": "Mars"}, {"year": 24}, {"time_format": "%H"}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(LogError, match=f"LogOptions.{next(iter(options))}"):
        LogOptions(**options)


def test_columns_can_be_chosen(read):
    assert read(f"time,src,dst,port,Svc\n{EPOCH},{A},{B},1,443", columns={"port": "svc"}) == [FLOW]
    with pytest.raises(LogError, match="no port column named 'svc'"):
        read(HEADER + ROW, columns={"port": "svc"})


def test_icmp_has_at_most_its_code_for_a_port(read):
    flows = [("icmp", "0x0303"), ("1", "3"), ("IPv6-ICMP", ""), ("tcp", "")]
    rows = read("ts,sa,pr,dp\n" + "".join(f"1,{A},{proto},{port}\n" for proto, port in flows))
    assert column(rows, "port") == [None, 3, None, None]
    assert column(rows, "problem") == [None, None, None, "line 5: no port"]


def test_an_address_has_one_spelling(read):
    spellings = [f" {A} ", "192.000.002.001", f"::FFFF:{A}", "2001:DB8:0::1", "[2001:db8::1]:22"]
    rows = read(HEADER + "".join(f"1,{source},Gate.Example,1\n" for source in spellings))
    assert column(rows, "source") == [A] * 3 + ["2001:db8::1"] * 2
    assert rows[0]["destination"] == "gate.example"


@pytest.mark.parametrize(
    "time",
    [
        *(EPOCH * 1000**power for power in range(4)),
        "2024-01-13T15:04:05.000000000Z",
        "2024-01-13 10:04:05 -0500",
        "2024-01-13 20:34:05+05:30",
        "2024-01-13 17:04:05 GMT+02",
        "1/13/24 3:04:05 pm",
        "13-Jan-24 15:04:05",
        "January 13th, 2024 at 3:04:05 PM",
        "Sat Jan 13 15:04:05 UTC 2024",
        "13/Jan/2024:15:04:05 +0000",
        "20240113150405",
    ],
)
def test_time_spellings(read, time):
    assert read(with_times(time)) == [FLOW]


def test_the_order_of_day_and_month_is_settled_or_asked_for(read):
    unclear = "01/02/2024 03:04"
    assert read(with_times(unclear, "13/02/2024 03:04"))[0]["time"] == utc(2024, 2, 1, 3, 4)
    rows = read(with_times(unclear, "01/13/2024 03:04", "13/01/2024 03:04"))
    assert column(rows, "time") == [utc(2024, 1, 2, 3, 4), utc(2024, 1, 13, 3, 4), None]
    with pytest.raises(LogError, match=f"line 2: '{unclear}'") as refusal:
        read(with_times(unclear))
    offered = re.search("--time-format '(.*?)'", str(refusal.value))[1]
    assert read(with_times(unclear), time_format=offered)[0]["time"] == utc(2024, 2, 1, 3, 4)


def test_the_timezone_is_for_zoneless_times(read):
    times = with_times("2024-01-13 16:04:05", WHEN.isoformat(), EPOCH, "2024-10-27 02:30:00")
    rows = read(times, timezone="Europe/Paris")
    assert column(rows, "time") == [WHEN, WHEN, WHEN, None]
    assert "repeated" in rows[3]["problem"]
    from_spark = parquet(
        {"time": [WHEN], "src": [A], "port": [1]}, use_deprecated_int96_timestamps=True
    )
    assert read(from_spark, timezone="Europe/Paris")[0]["time"] == WHEN


def test_sshd_attempts_count_once(read):
    log = syslog(
        f"Invalid user x from {A} port 50000",
        f"pam_unix(sshd:auth): authentication failure; rhost={A}",
        f"Failed password for invalid user  from {A} port 50000 ssh2",
        f"message repeated 4 times: [ {FAILED}]".replace(" ", "\xa0"),
        f"Failed publickey for root from {B} port 50000 ssh2: RSA SHA256:x",
        f"Invalid user Failed password for x from {B} port 22 ssh2 from {A} port 1",
        f"Failed keyboard-interactive/pam for x from {B} port 22 ssh2 from {A} port 1 ssh2",
    )
    log += (
        f"Jan 13 15:04:05 gate last message repeated 2 times\nJan 13 15:04:05 gate sudo: {FAILED}"
    )
    rows = read(log, "failures")
    assert [(row["source"], row["failures"]) for row in rows] == [(A, 1), (A, 4), (A, 1), (A, 2)]


@pytest.mark.parametrize(
    "frame",
    [
        "Jan 13 15:04:05 gate sshd-session[7]:",
        "2024-01-13T16:04:05.000000+01:00 gate sshd[7]:",
        "-- Boot 1 --\n2024-01-13T15:04:05+0000 gate sshd[7]:",
        "<38>1 2024-01-13T15:04:05Z gate sshd 7 - -",
        "Jan 13 15:04:05 gate auth.info sshd[7]:",
        "Jan 13 15:04:05 gate sshd[7]: [ID 800047 auth.notice]",
        "Jan\xa013 15:04:05 gate sshd[7]:\x1b[01;31m\x1b[K",
    ],
)
def test_syslog_frames(read, frame):
    expected = {**FLOW, "destination": "gate", "port": None, "failures": 1}
    assert read(f"{frame} {FAILED}\n", "failures") == [expected]


def test_a_failed_login_cut_anywhere_is_a_problem(read):
    line = syslog(FAILED)
    for length in range(1, len(line) - 1):
        rows = read(line + line[:length], "failures", year=2024)
        assert column(rows, "time") == [WHEN, None], line[:length]


def test_the_year_holds_as_a_syslog_grows(read):
    december, january = (
        syslog(FAILED, stamp="Dec 31 23:59:59"),
        syslog(FAILED, stamp="Jan  1 00:00:01"),
    )
    before, after = utc(2023, 12, 31, 23, 59, 59), utc(2024, 1, 1, 0, 0, 1)
    assert column(read(december, "failures", modified=before), "time") == [before]
    grown = december + january + december + january
    assert (
        column(read(grown, "failures", modified=utc(2024, 12, 20)), "time") == [before, after] * 2
    )
    assert read(grown, "failures", year=1968)[1]["time"] == after.replace(year=1969)


@pytest.mark.parametrize("read", [4096], indirect=True)
def test_zeek_counts_the_attempts_that_failed(read):
    logins = [(None, 0)] * 1001 + [(False, 3), (True, 1), (True, 3)]
    records = (
        {"ts": 1, "id.orig_h": A, "auth_attempts": count}
        | ({} if ok is None else {"auth_success": ok})
        for ok, count in logins
    )
    assert column(read("\n".join(map(json.dumps, records)), "failures"), "failures") == [3, 2]


def test_outcomes(read):
    def failed(name, *values, **options):
        rows = "".join(f"{second},{A},{value}\n" for second, value in enumerate(values))
        events = read(f"time,ip,{name}\n{rows}", "failures", **options)
        return [row["problem"] or row["time"].second for row in events]

    assert failed("Status", "OK", "FAILED", "login_failure") == [1, 2]
    assert failed("success", 1, 0, "true", "F") == [1, 3]
    assert failed("is_failed", "true", "false", columns={"outcome": "is_failed"}) == [0]
    assert failed("result", "success", "succ") == ["line 3: the outcome 'succ' is cut short"]
    with pytest.raises(LogError, match="line 3: '0' in the column 'status'"):
        failed("status", "ok", 0)
    with pytest.raises(LogError, match="no outcome column"):
        failed("user", "root")


@quick
@given(st.lists(st.datetimes(datetime(1700, 1, 1), datetime(2200, 1, 1)), min_size=1, max_size=5))
def test_times_survive_each_spelling(read, times):
    expected = [time.replace(tzinfo=timezone.utc) for time in times]
    micros = [(time - utc(1970, 1, 1)) // timedelta(microseconds=1) for time in expected]
    for spelled in (times, [f"{time:%d %b %Y %I:%M:%S.%f %p}" for time in times]):
        assert column(read(with_times(*spelled)), "time") == expected
    assert column(read(with_times(*micros), time_format="us"), "time") == expected


@quick
@given(st.sampled_from([HEADER + ROW, ZEEK, ZEEK_JSON]), st.text('01a.,:{}"\t \\é', min_size=1))
def test_a_garbled_line_costs_no_other_row(read, log, garbage):
    rows = read(f"{log}{garbage}\n{log}")
    assert rows[0] == rows[-1] == FLOW
    assert len(rows) <= 3


@quick
@given(
    st.lists(st.sampled_from([ROW, HEADER, "\n", ROW[:25] + "\n", '1,a,b,"2\n'])), st.integers(0, 9)
)
def test_growth_keeps_the_first_rows(read, lines, length):
    earlier = read(HEADER + ROW + "".join(lines[:length]))
    assert read(HEADER + ROW + "".join(lines))[: len(earlier)] == earlier


@quick
@given(st.lists(st.sampled_from([" from ", B, " port 22", " ssh2", "]", " ", "sshd[1]: ", FAILED])))
def test_a_user_name_cannot_shift_the_blame(read, pieces):
    log = syslog(f"Failed password for invalid user {''.join(pieces)} from 2001:db8::9 port 1 ssh2")
    assert column(read(log, "failures"), "source") == ["2001:db8::9"]


@pytest.mark.parametrize(
    ("names", "values", "size"),
    [
        ("Bytes", "1500.0", 1500),
        ("TotBytes;SrcBytes", "1,500;7", 1500),
        ("bytes", "1.5 M", 1_500_000),
        ("orig_bytes;resp_bytes", "100;20", 120),
        ("orig_bytes;resp_bytes", "-;-", 0),
        ("length;bytes_sent;bytes_recv", "3;100;20", 120),
        ("event_type;flow.bytes_toserver;flow.bytes_toclient", "flow;100;20", 120),
        ("event_type;flow.bytes_toserver;flow.bytes_toclient", "alert;100;20", 0),
        ("TotLen Fwd Pkts;TotLen Bwd Pkts", "1 000;2", 1002),
    ],
)
def test_bytes_are_a_total_or_both_directions(read, names, values, size):
    assert column(read(f"ts;src;{names}\n{EPOCH};{A};{values}\n", "bytes"), "bytes") == [size]


def test_bytes_that_are_missing_or_ambiguous_are_named(read):
    text = "ts;src;bytes\n" + "".join(f"{EPOCH};{A};{size}\n" for size in ("1", "1.500", "", "-4"))
    assert column(read(text, "bytes"), "problem") == [
        None,
        "line 3: the count of bytes '1.500' cannot be read",
        "line 4: no count of bytes",
        "line 5: the count of bytes '-4' cannot be read",
    ]
    with pytest.raises(LogError, match="no bytes column"):
        read(HEADER + ROW, "bytes")
    with pytest.raises(LogError, match="'bytes_back' may be the other"):
        read(f"ts;src;bytes_sent;bytes_back\n{EPOCH};{A};1;2\n", "bytes")
