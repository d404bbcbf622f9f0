from decimal import Decimal

import pytest
from support.processes import write_suite
from typer.testing import CliRunner

from taximeter import UsageError
from taximeter.cli.app import build_app
from taximeter.evals.suite import Suite
from taximeter.metering.budget import Budget
from taximeter.metering.estimates import PlannedCall
from taximeter.metering.limits import RunLimits
from taximeter.records import Call
from taximeter.run.ray import joining
from taximeter.run.ray.driver_endpoint import DriverEndpoint
from taximeter.run.ray.shipping import shipped_folder
from taximeter.run.unclaimed_calls import UnclaimedCalls


@pytest.fixture
def error_of(tmp_path, monkeypatch):
    write_suite(tmp_path, 1)
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(build_app(), ["eval", *line.split()]).exception


@pytest.mark.parametrize(
    ("line", "address"),
    [
        ("--ray suite.yaml", ""),
        ("suite.yaml --ray", ""),
        ("suite.yaml --ray -j 2", ""),
        ("--ray auto suite.yaml", "auto"),
        ("--ray head:6379 suite.yaml", "head:6379"),
        ("suite.yaml --ray ray://head:10001", "ray://head:10001"),
        ("--ray=head suite.yaml", "head"),
    ],
)
def test_only_an_address_is_taken_for_the_address(error_of, monkeypatch, line, address):
    def connect_to_nothing(given, *rest):
        raise UsageError(given)

    monkeypatch.setattr(joining, "on_cluster", connect_to_nothing)
    assert error_of(line).args == (address,)


def test_without_the_extra_it_says_what_to_install(error_of, monkeypatch):
    monkeypatch.setattr(joining, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r"pip install 'taximeter\[ray\]'"):
        raise error_of("--ray suite.yaml")


def test_no_folder_above_both_the_suites_and_the_working_directory_is_shipped(tmp_path, monkeypatch):
    suites = [Suite(name=name, folder=tmp_path / name, cases=[]) for name in "ab"]
    monkeypatch.chdir(tmp_path)
    assert shipped_folder(suites) == tmp_path.resolve()
    suites[0].folder.mkdir()
    monkeypatch.chdir(suites[0].folder)
    with pytest.raises(UsageError, match="run them apart"):
        shipped_folder(suites)


def planned(call_id):
    return PlannedCall(call_id, "model", "kind", 100, Decimal("0.6"))


@pytest.fixture
def endpoints():
    limits = RunLimits(budget=Budget(Decimal(1)))
    return DriverEndpoint(limits, UnclaimedCalls()), DriverEndpoint(limits, UnclaimedCalls())


def test_a_worker_whose_loop_is_blocked_waits_for_other_workers_but_not_for_itself(endpoints):
    one, other = endpoints
    assert one.reserve(planned("a"), ()) == "go"
    assert other.reserve(planned("b"), ()) == "wait"
    assert one.reserve(planned("c"), ["a"]) == "go"


def test_a_reservation_that_was_never_used_is_released(endpoints):
    one, other = endpoints
    one.reserve(planned("a"), ())
    one.write_off()
    assert other.reserve(planned("b"), ()) == "go"


def test_a_call_that_finished_just_before_its_worker_died_counts_against_the_cap(endpoints):
    one, other = endpoints
    one.reserve(planned("a"), ())
    one.call_finished(None, Call(id="a", cost=Decimal(1)), None)
    one.write_off()
    assert other.reserve(planned("b"), ()).cause == "budget"
