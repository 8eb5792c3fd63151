"""Replacing a model's definitions without copying its file."""

import pickle
from dataclasses import replace

import pytest

from relmodel.base.errors import RelmodelError
from relmodel.running import api, loading

SB = loading.text("""X86 SB
{ }
 P0          | P1          ;
 MOV [x],$1  | MOV [y],$1  ;
 MOV EAX,[y] | MOV EAX,[x] ;
exists (0:EAX=0 /\\ 1:EAX=0)
""")
PRELUDE = '"m"\ninclude "cos.cat"\nlet com = rf | co | fr\n'


def observation(body, *defines):
    model = replace(loading.load_model(loading.text(PRELUDE + body, "m.cat")), defines=defines)
    return api.check(SB, pickle.loads(pickle.dumps(model))).observation


@pytest.mark.parametrize(
    ("body", "define"),
    [
        ("let ppo = po\nacyclic ppo | com", "ppo = 0"),
        ("let ppo = po\nacyclic ppo | com", r"ppo = ppo \ W * R"),
        ("let ppo = po\nacyclic ppo | com", "let ppo = 0 (* gone *)"),
        ("let ppo = 0\nlet ppo = ppo | po\nacyclic ppo | com", "ppo = 0"),
        ("let ppo = let local = po in local\nacyclic ppo | com", "local = 0"),
        ("let a, b = (po, com)\nacyclic a | b", "a = a & loc"),
        ("let rec hb = po | com | hb ; hb\nirreflexive hb", r"hb = hb \ po"),
        ("let keep(r) = r\nacyclic keep(po) | com", "keep(r) = keep(r) & loc"),
        ("let rec keep(r) = r\nacyclic keep(po) | com", "keep(r) = keep(r) & loc"),
        ("let Kept = W\nacyclic [Kept] ; po | com", "Kept = 0"),
        ("acyclic po | com", "po = po & loc"),
        ("acyclic po | com", "co = 0"),
        ("acyclic po | com", "fr = fr & int"),
    ],
)
def test_a_replacement_weakens_the_model(body, define):
    assert observation(body) == "Never"
    assert observation(body, define) == "Sometimes"


def test_replacements_of_one_name_apply_in_turn():
    body = "let ppo = po\nacyclic ppo | com"
    assert observation(body, "ppo = 0", "ppo = ppo | po") == "Never"
    assert observation(body, "ppo = ppo | po", "ppo = 0") == "Sometimes"


@pytest.mark.parametrize(
    ("define", "message"),
    [
        ("pppo = 0", "--define:1:1: error: the model does not define 'pppo'; did you mean 'ppo'?"),
        ("ppo = po-lok", "--define:1:7: error: unbound name 'po-lok'; did you mean 'po-loc'?"),
        ("ppo", "expected '='"),
        ("ppo = po )", "expected the end of the definition"),
        ("(a, b) = 0", "expected one name"),
    ],
)
def test_a_mistake_is_an_error_even_under_try(define, message):
    with pytest.raises(RelmodelError) as raised:
        observation("let ppo = po\nacyclic (try ppo with 0) | com", define)
    assert message in str(raised.value)
