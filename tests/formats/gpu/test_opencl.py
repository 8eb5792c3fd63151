import pytest

from relmodel.base import files
from relmodel.base.errors import InputError, UnsupportedError
from relmodel.running import api, loading

PARAMETERS = "(global atomic_int *x, local atomic_int *y)"


def check(*bodies, final="", second="@wg 0, dev 0"):
    places = ("@wg 0, dev 0", second)
    threads = [f"P{i}{places[i]} {PARAMETERS} {{ {body} }}" for i, body in enumerate(bodies)]
    return api.check(loading.text("\n".join(["OPENCL t\n{}", *threads, final])))


@pytest.mark.parametrize(
    "path", sorted((files.bundled("litmus") / "opencl").iterdir()), ids=lambda path: path.stem
)
def test_the_default_model_gives_the_stated_result(path):
    outcome = api.check(path)
    assert outcome.stated_result == outcome.observation + " DATARACE" * bool(outcome.flags)


@pytest.mark.parametrize(
    ("flags", "observation"),
    [
        ("CLK_GLOBAL_MEM_FENCE", "Sometimes"),
        ("CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE", "Never"),
    ],
)
def test_fences_on_both_spaces_bridge_them(flags, observation):
    fence = f"atomic_work_item_fence({flags}, memory_order_acq_rel, memory_scope_work_group);"
    store = "atomic_store_explicit({}, 1, memory_order_relaxed);".format
    load = "int r{0} = atomic_load_explicit({0}, memory_order_relaxed);".format
    bodies = store("x") + fence + store("y"), load("y") + fence + load("x")
    assert check(*bodies, final=r"exists (1:ry=1 /\ 1:rx=0)").observation == observation


@pytest.mark.parametrize(("second", "races"), [("@wg 1, dev 0", False), ("@wg 0, dev 1", True)])
def test_the_default_scope_is_the_device(second, races):
    outcome = check(*["atomic_fetch_add(x, 1);"] * 2, final="forall (x=2)", second=second)
    assert (outcome.observation, bool(outcome.flags)) == ("Always", races)


def test_barriers_need_no_label():
    wait = "barrier(CLK_GLOBAL_MEM_FENCE);"
    assert check("*x = 1;" + wait, wait + "r = *x;", final="forall (1:r=1)").observation == "Always"


def test_a_value_from_thin_air_can_be_any():
    copy = "r = atomic_load_explicit({}, {o}); atomic_store_explicit({}, r, {o});".format
    bodies = (copy(*pair, o="memory_order_relaxed") for pair in ("xy", "yx"))
    assert check(*bodies, final="exists (0:r=42)").observation == "Sometimes"


@pytest.mark.parametrize(
    ("body", "second", "kind", "message"),
    [
        ("", "", InputError, "P0@wg 0, dev 0"),
        ("barrier(1);", "@wg 0, dev 0", InputError, "expected a fence flag"),
        ("barrier(CLK_LOCAL_MEM_FENCE, memory_scope_device);", "", UnsupportedError, "scope"),
    ],
)
def test_bad_input(body, second, kind, message):
    with pytest.raises(kind, match=message) as caught:
        check("", body, second=second)
    assert caught.value.span.line == 4
