"""Following, without Trio: writes, rotations, looks and restarts, in any order."""

import errno
import gzip
import itertools
import json
import os
import random
import shutil

import pytest

from chatterd_trio.files.following.tail import Tail
from chatterd_trio.files.following.tracker import Tracker


class Shipper:
    """A tracker, and what a spool would keep of it."""

    def __init__(self, folder, pattern="*.log"):
        self.folder, self.pattern = folder, pattern
        self.notes, self.got, self.notices, self.now = {}, {}, [], 1.0
        self.tracker = None
        self.restart()

    def restart(self):
        self.close()
        notes = json.loads(json.dumps(self.notes))
        self.tracker = Tracker([f"{self.folder}/{self.pattern}"], notes, never="/nowhere")

    def close(self):
        if self.tracker is not None:
            self.tracker.close()

    def step(self, budget=1 << 22):
        self.now += 0.01
        self.tracker.look([], self.now, at_all=True)
        harvest = self.tracker.read(dict.fromkeys(self.tracker.due, budget), budget)
        for lines, source in harvest.lines:
            self.got.setdefault(source, bytearray()).extend(lines)
        self.notes |= harvest.notes
        self.notices += [
            f"{os.path.basename(each.path)} {each.text}"
            for each in harvest.notices
            if "so far" not in each.text
        ]

    def settle(self):
        for _ in range(4):
            self.step()
            for rounds in itertools.count():
                assert rounds < 1000, "it never comes to rest"
                if not self.tracker.due:
                    break
                self.step()
            self.now += 1
        return {source: bytes(data) for source, data in self.got.items()}


class Log:
    """Each change has a time of its own, as it would if they were not made so quickly."""

    _times = itertools.count(2 * 10**18, 10**7)

    def __init__(self, path):
        self.path, self.written, self.naming = path, b"", "{stem}.log.{number}"
        self.write(b"")

    def write(self, data, to=None):
        with (to or self.path).open("ab") as file:
            file.write(data)
        os.utime(to or self.path, ns=(time := next(self._times), time))
        self.written += data

    def old(self, number, suffix=""):
        return self.path.parent / (self.naming.format(stem=self.path.stem, number=number) + suffix)

    def shift(self):
        for number, suffix in itertools.product(range(40, 0, -1), ["", ".gz"]):
            if self.old(number, suffix).exists():
                self.old(number, suffix).rename(self.old(number + 1, suffix))

    def rename(self):
        self.shift()
        self.path.rename(self.old(1))
        self.write(b"")

    def copy(self):
        self.shift()
        shutil.copy(self.path, self.old(1))
        os.utime(self.old(1), ns=(time := next(self._times), time))

    def truncate(self):
        os.truncate(self.path, 0)
        self.write(b"")

    def pack(self, number):
        if (plain := self.old(number)).exists():
            self.old(number, ".gz").write_bytes(gzip.compress(plain.read_bytes()))
            shutil.copystat(plain, self.old(number, ".gz"))
            plain.unlink()


@pytest.fixture
def shipper(tmp_path):
    yield (shipper := Shipper(tmp_path))
    shipper.close()


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path / "app.log")


@pytest.mark.parametrize("seed", range(200))
def test_any_schedule_gives_each_line_once_and_in_order(tmp_path, log, seed):
    rng, numbers = random.Random(seed), itertools.count()
    shipper = Shipper(tmp_path, rng.choice(["*.log", "app.log*", "*"]))
    (tmp_path / "old").mkdir()
    log.naming = rng.choice([log.naming, f"old/{log.naming}"])
    header = rng.choice([b"", b"", b"time,level,text\n"])
    copies, packs = rng.random() < 0.4, rng.random() < 0.5

    def write():
        lines = (b"%d %s\n" % (next(numbers), b"x" * 40) for _ in range(rng.choice([1, 5, 700])))
        log.write(b"".join(lines))

    def maybe_look():
        if rng.random() < 0.3:
            shipper.step()

    def rotate():
        if copies:
            log.copy()
            maybe_look()
            log.truncate()
        else:
            log.rename()
        maybe_look()
        log.write(header)
        write()
        if packs:
            log.pack(rng.choice([1, 2]))

    log.write(header)
    shipper.step()
    write()
    steps = [write, write, rotate, shipper.step, lambda: shipper.step(1), shipper.restart]
    for _ in range(rng.randrange(30)):
        rng.choice([*steps, shipper.settle])()
    assert (shipper.settle(), shipper.notices) == ({"app.log": log.written}, [])
    shipper.close()


@pytest.mark.parametrize("copies", [False, True])
def test_rotated_names_that_keep_the_extension_stay_one_source(shipper, log, copies):
    log.naming = "{stem}.{number}.log"
    for number in range(7):
        log.write(b"%d\n" % number)
        if number % 3 == 0:
            shipper.settle()
            shipper.restart()
        (log.copy(), log.truncate()) if copies else log.rename()
    assert (shipper.settle(), shipper.notices) == ({"app.log": log.written}, [])


def test_a_passing_read_error_neither_reorders_nor_stalls(shipper, log, monkeypatch):
    shipper.step()
    log.write(b"1\n")
    log.rename()
    log.write(b"2\n")
    real, errors = Tail.read, [OSError(errno.EIO, "Input/output error")]

    def read(*arguments, **options):
        if errors:
            raise errors.pop()
        return real(*arguments, **options)

    monkeypatch.setattr(Tail, "read", read)
    assert (shipper.settle(), len(shipper.notices)) == ({"app.log": b"1\n2\n"}, 1)


@pytest.mark.parametrize(("name", "lines"), [("app.log.bak", 2), ("app.log-20270104", 40_000)])
def test_a_backup_is_not_taken_for_a_file_that_came_between(shipper, log, name, lines):
    log.write(b"1\n" * lines)
    shipper.settle()
    shutil.copy2(log.path, log.path.with_name(name))
    log.rename()
    log.write(b"2\n")
    assert shipper.settle() == {"app.log": log.written}


def test_rotating_many_files_lists_their_folder_only_a_few_times(shipper, tmp_path, monkeypatch):
    logs = [Log(tmp_path / f"{number}x.log") for number in range(300)]
    shipper.settle()
    for log in logs:
        log.write(b"1\n")
        log.path.rename(log.old(1))
        log.write(b"2\n")
    real, listings = os.scandir, []
    monkeypatch.setattr(os, "scandir", lambda path: listings.append(path) or real(path))
    assert (set(shipper.settle().values()), len(listings) < 40) == ({b"1\n2\n"}, True)


def test_a_file_that_is_overwritten_before_it_could_be_read_is_reported(shipper, log):
    shipper.settle()
    shipper.restart()
    for _ in range(2):
        log.write(b"line\n")
        log.path.rename(log.old(1))
        log.write(b"")
    assert (shipper.settle(), len(shipper.notices)) == ({"app.log": b"line\n"}, 1)


def test_a_truncation_between_a_look_and_its_read_is_not_missed(shipper, log):
    log.write(b"old\n")
    shipper.settle()
    log.write(b"more\n")
    shipper.tracker.look([], shipper.now, at_all=True)
    log.copy()
    log.truncate()
    log.write(b"a new and longer line\n")
    assert shipper.tracker.read({"app.log": 1 << 20}, 1 << 20).lines == []
    assert shipper.settle() == {"app.log": log.written}


def test_a_line_waits_for_its_end(shipper, log):
    log.write(b"ab")
    assert shipper.settle() == {}
    log.write(b"c\r\n\n")
    assert shipper.settle() == {"app.log": b"abc\r\n\n"}


def test_a_renamed_file_is_read_while_it_is_still_written_to(shipper, log):
    log.write(b"1\n2")
    shipper.step()
    log.rename()
    shipper.settle()
    log.write(b"3\n4", to=log.old(1))
    log.write(b"5\n")
    assert shipper.settle() == {"app.log": b"1\n23\n4\n5\n"}
    log.write(b"late\n", to=log.old(1))
    assert shipper.settle()["app.log"].endswith(b"5\nlate\n")


def test_files_that_were_rotated_before_we_began_are_left_alone(shipper, log):
    log.write(b"ancient\n")
    log.rename()
    log.write(b"1\n")
    shipper.settle()
    shipper.restart()
    log.rename()
    log.write(b"2\n")
    assert shipper.settle() == {"app.log": b"1\n2\n"}


def test_a_deleted_file_is_read_to_its_end_and_then_let_go(shipper, log):
    for number in range(20):
        log.write(b"%d\n" % number * 5000)
        shipper.step(1)
        shipper.step(1)
        log.path.unlink()
    assert (shipper.settle(), shipper.notices) == ({"app.log": log.written}, [])
    links = [os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]
    assert not [link for link in links if str(log.path) in link]


@pytest.mark.parametrize("was_read", [False, True])
def test_what_is_gone_for_good_is_reported_once(shipper, log, was_read):
    log.write(b"1\n" * 10_000)
    shipper.step(1 << 20 if was_read else 1)
    shipper.restart()
    log.path.unlink()
    log.write(b"new\n")
    assert shipper.settle()["app.log"].endswith(b"1\nnew\n")
    [notice] = shipper.notices
    assert ("if anything, is lost" if was_read else "at least 11808 bytes") in notice


def test_a_file_that_regrows_past_the_offset_is_read_from_its_start(shipper, log):
    log.write(b"old\n")
    shipper.settle()
    log.truncate()
    log.write(b"a longer line\n")
    assert shipper.settle() == {"app.log": log.written}
    assert [notice[:22] for notice in shipper.notices] == ["app.log was truncated,"]


def test_lines_between_the_copy_and_the_truncation_do_not_double_the_copy(shipper, log):
    log.write(b"1\n")
    log.copy()
    log.write(b"2\n")
    log.old(1).rename(hidden := log.path.with_name("hidden"))
    shipper.step()
    hidden.rename(log.old(1))
    log.truncate()
    log.write(b"3\n")
    assert shipper.settle() == {"app.log": b"1\n2\n3\n"}


def test_a_new_file_with_the_old_inode_and_header_is_another_file(shipper, log):
    log.write(b"header\n")
    shipper.settle()
    shipper.restart()
    born = shipper.notes[str(log.path)][1][0][1][1]
    shipper.notes[str(log.path)][1][0][1] = [log.path.stat().st_ino, born - 1]
    shipper.restart()
    log.write(b"more\n")
    assert shipper.settle() == {"app.log": b"header\nheader\nmore\n"}


def test_files_with_like_names_and_one_header_are_told_apart(shipper, tmp_path):
    logs = [Log(tmp_path / "worker.log")]
    logs[0].write(b"header\n")
    shipper.settle()
    logs.append(Log(tmp_path / "worker-1.log"))
    logs[1].write(b"header\n")
    shipper.step()
    logs[0].rename()
    for number, log in enumerate(logs):
        log.write(b"%d\n" % number)
    assert shipper.settle() == {log.path.name: log.written for log in logs}


def test_files_with_one_base_name_keep_their_own_names_through_restarts(tmp_path):
    shipper = Shipper(tmp_path, "*/app.log")
    for folder in "ba":
        (tmp_path / folder).mkdir()
        Log(tmp_path / folder / "app.log").write(folder.encode() + b"\n")
        shipper.settle()
        shipper.restart()
    shutil.rmtree(tmp_path / "b")
    Log(tmp_path / "a" / "app.log").write(b"again\n")
    assert shipper.settle() == {"app.log": b"b\n", "a/app.log": b"a\nagain\n"}
    shipper.close()


@pytest.mark.parametrize("before", [b"", b"1\n", b"1\nhalf"])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_hole_is_left_out_with_one_notice(shipper, log, before, is_sparse):
    log.write(before)
    if is_sparse:
        os.truncate(log.path, 500_000_000)
    else:
        log.write(bytes(3_000_001))
    shipper.settle()
    log.write(b"2\n")
    assert shipper.settle() == {"app.log": before.replace(b"half", b"half\n") + b"2\n"}
    assert shipper.notices == ["app.log has a hole of NUL bytes, which is left out"]


def test_a_long_line_stays_whole_up_to_the_limit_and_is_split_beyond(shipper, log):
    log.write((whole := b"x" * 15_000_000 + b"\n") + "é".encode() * 9_000_000 + b"\n")
    first, *pieces = shipper.settle()["app.log"].splitlines(keepends=True)
    assert (first, "".join(piece.decode().strip() for piece in pieces)) == (whole, "é" * 9_000_000)
    assert (len(pieces), len(shipper.notices)) == (2, 1)


def test_a_link_that_is_pointed_elsewhere_is_followed_there(tmp_path):
    shipper, link = Shipper(tmp_path, "current"), tmp_path / "current"
    for day in range(1, 5):
        Log(tmp_path / f"app-0{day}.log").write(b"%d\n" % day)
        link.unlink(missing_ok=True)
        link.symlink_to(f"app-0{day}.log")
        if day < 3:
            shipper.settle()
    assert shipper.settle() == {"current": b"1\n2\n3\n4\n"}
    assert [notice.split("/")[0] for notice in shipper.notices] == ["current now leads to "] * 2
    shipper.close()


def test_what_is_not_a_file_gets_one_notice_and_the_others_go_on(shipper, log, tmp_path):
    os.mkfifo(tmp_path / "pipe.log")
    (tmp_path / "folder.log").mkdir()
    log.write(b"1\n")
    assert shipper.settle() == {"app.log": b"1\n"}
    assert shipper.notices == ["pipe.log cannot be read for now: Not a regular file"]


def test_thousands_of_files_take_few_descriptors(shipper, tmp_path):
    before = len(os.listdir("/proc/self/fd"))
    for number in range(5000):
        (tmp_path / f"{number}.log").write_bytes(b"%d\n" % number)
    assert shipper.settle() == {f"{number}.log": b"%d\n" % number for number in range(5000)}
    assert len(os.listdir("/proc/self/fd")) <= before + 256


def test_names_that_are_given_up_leave_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setattr("chatterd_trio.files.following.tracker._MAX_NAMES", 5)
    tracker, clock = Tracker([f"{tmp_path}/*.log"], {}, never="/nowhere"), itertools.count(0, 5)
    for number in range(20):
        (path := tmp_path / f"{number}.log").write_text("x\n")
        for _ in range(2):
            for _ in range(3):
                tracker.look([], next(clock), at_all=True)
                tracker.read(dict.fromkeys(tracker.due, 1000), 1000)
            path.unlink(missing_ok=True)
    assert max(len(each) for each in vars(tracker).values() if isinstance(each, dict)) == 2 * 5
