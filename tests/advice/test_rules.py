"""Each rule fires on a made-up capture with its fault, and not on the nearest healthy one."""

import pytest

from tests.build import collective, task, torch_npu_capture

VECTOR = "AI_VECTOR_CORE"


def back_to_back(*calls, gap=0):
    """Each call is a type, a duration and the row's other fields."""
    rows, now = [], 0.5
    for number, (kind, duration, fields) in enumerate(calls):
        is_collective = kind.startswith("hcom")
        rows.append(
            collective(now, duration, number) if is_collective else task(kind, now, duration, **fields)
        )
        now += duration + gap
    return rows


def work(duration=1000, **fields):
    return "Conv2D", duration, fields


def shaped(kind, duration, inputs, output, **fields):
    dtypes = {"Input Data Types": ";".join(["FLOAT16"] * len(inputs)), "Output Data Types": "FLOAT16"}
    return kind, duration, {"shapes": ";".join(inputs), "Output Shapes": output, **dtypes, **fields}


def matmul(duration):
    return shaped("MatMulV3", duration, ["4096,4096"] * 2, "4096,4096")


def vector(duration):
    return shaped("Gelu", duration, ["8192,8192"], "8192,8192", core=VECTOR, **{"Block Num": 40})


CHAIN = [(kind, 10, {"core": VECTOR}) for kind in ("Slice", "Slice", "Swish", "Mul")]
RULES = {
    "limiting-pipe": (
        [work(aic_mac_ratio=0.3, aic_mte2_ratio=0.9)],
        [work(aic_mac_ratio=0.9, aic_mte2_ratio=0.9)],
        700,
    ),
    "matmul-rate": ([matmul(2000)], [matmul(520)], 2000 - 2 * 4096**3 / 294.912e6),
    "vector-rate": ([vector(2000)], [vector(200)], None),
    "idle-cores": ([work(**{"Block Num": 5})], [work(**{"Block Num": 40})], 750),
    "ai-cpu": ([work(), work(300, core="AI_CPU")], [work(), work(3, core="AI_CPU")], 300),
    "conversions": ([work(), ("TransData", 200, {})], [work(), ("TransData", 2, {})], 200),
    "fusible-sequence": ([work(100), *CHAIN] * 6, [work(100), *CHAIN] * 2, 180),
    "small-collectives": ([work(), *[("hcom", 9, {})] * 20], [work(), *[("hcom", 900, {})] * 20], 180),
    "collect-more": ([work(core="N/A", shapes=None)], [work()], None),
}


@pytest.fixture
def findings(tmp_path_factory, cli_json):
    def advise(*ranks, chip=("--soc", "Ascend910B3")):
        folder = tmp_path_factory.mktemp("run")
        for rank, rows in enumerate(ranks):
            torch_npu_capture(folder, rows, rank)
        return {row["rule"]: row for row in cli_json("advise", folder, *chip)["rows"]}

    return advise


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_fires_on_its_fault_alone(findings, rule):
    faulty, healthy, stake = RULES[rule]
    found = findings(back_to_back(*faulty))
    assert list(found) == [rule]
    assert stake is None or found[rule]["at_stake_us"] == pytest.approx(stake, rel=1e-3)
    assert findings(back_to_back(*healthy)) == {}


def test_host_bound(findings):
    assert findings(back_to_back(*[work(10)] * 21, gap=30))["host-bound"]["at_stake_us"] == 600
    assert findings(back_to_back(*[work(10)] * 21, gap=0.5)) == {}


def test_slow_rank(findings):
    def rank(computing):
        return back_to_back(work(computing), ("hcom", 1000 - computing, {}))

    found = findings(rank(500), rank(900))["slow-rank"]
    assert (found["finding"][:6], found["at_stake_us"]) == ("Rank 1", 200)
    assert findings(rank(500), rank(505)) == {}


@pytest.mark.parametrize(("value", "rules"), [("1", ["debug-switch"]), ("0", [])])
def test_debug_switch(findings, monkeypatch, value, rules):
    monkeypatch.setenv("ASCEND_LAUNCH_BLOCKING", value)
    assert list(findings(back_to_back(work()))) == rules


@pytest.mark.parametrize("garbage", [{"aic_mte2_ratio": 7}, {"aicore_time(us)": 9e6}])
def test_impossible_counters_get_no_verdict(findings, garbage):
    assert findings(back_to_back(work(**{"aic_mac_ratio": 0.3, "aic_mte2_ratio": 0.9, **garbage}))) == {}


@pytest.mark.parametrize("rule", ["matmul-rate", "vector-rate", "idle-cores"])
def test_no_verdict_rests_on_a_guessed_chip(findings, rule):
    assert findings(back_to_back(*RULES[rule][0]), chip=()) == {}


def test_findings_are_ranked_by_the_time_at_stake(findings):
    rows = back_to_back(work(), work(300, core="AI_CPU"), ("Cast", 500, {}))
    assert list(findings(rows)) == ["conversions", "ai-cpu"]
