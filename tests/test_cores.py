from types import SimpleNamespace

import pytest

from rollick import cores


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """16 hardware threads on 8 cores, and a clock that the test moves."""
    state = SimpleNamespace(now=0.0, own=0.0, busy=[0.0] * 16, allowed=list(range(16)))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(cores, "_CGROUP", tmp_path)
    monkeypatch.setattr(cores, "_allowed", lambda: state.allowed)
    monkeypatch.setattr(cores, "time", SimpleNamespace(monotonic=lambda: state.now, process_time=lambda: state.own))
    monkeypatch.setattr("psutil.cpu_count", lambda logical: 8)
    monkeypatch.setattr("psutil.cpu_times", lambda percpu: [SimpleNamespace(user=each) for each in state.busy])
    return state


@pytest.mark.parametrize(
    ("files", "count"),
    [
        ({}, 16),
        ({"cpu.max": "max 100000\n"}, 16),
        ({"cpu.max": "250000 100000\n"}, 2),
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 16),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
    ],
)
def test_a_containers_quota_limits_the_cores(machine, tmp_path, files, count):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert (cores.count_cores(), cores.cores_for_one_run()) == (count, min(count, 8))


@pytest.mark.parametrize(("variable", "count"), [("1", 1), ("3,2", 3), ("64", 8), ("", 8), ("many", 8)])
def test_a_run_keeps_to_omp_num_threads_and_seeds_are_not_held_back_by_it(machine, monkeypatch, variable, count):
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert (cores.cores_for_one_run(), cores.count_cores()) == (count, 16)
    assert cores.share_of_cores(3) == {"OMP_NUM_THREADS": str(max(count // 3, 1))}


def test_free_cores_ignore_a_burst_and_leave_out_our_own_work(machine):
    machine.allowed = [0, 1, 2, 3]
    free = cores.FreeCores()

    def after_a_while(own, others):
        machine.now, machine.own = machine.now + 0.25, machine.own + own / 4
        machine.busy[0] += (own + others) / 4
        machine.busy[9] += 0.25  # which is not ours to use
        return free.count()

    assert [after_a_while(*load) for load in [(1, 0.1), (4, 0), (1, 3), (4, 0)]] == [4, 4, 4, 4]
    assert [after_a_while(3, 0.8) for _ in range(3)] == [3, 3, 3]
    assert [after_a_while(0.5, 3.5) for _ in range(3)] == [3, 1, 1]
    assert [after_a_while(1, 0) for _ in range(3)] == [1, 1, 4]
