"""A model's terms on Python sets, one candidate at a time, with no simplification or pruning."""

from functools import cache
from itertools import permutations, product

from relmodel.algebra.plan import Predicate
from relmodel.algebra.terms import Kind, Op, Shape


class Execution:
    """`sources` maps each read to its write, `finals` each observed address to its last write,
    and `choices` each CHOICE term to its edges and each SELECT's Choice to its option."""

    def __init__(self, skeleton, sources=(), finals=(), choices=(), known=()):
        self.skeleton = skeleton
        self.sources, self.finals, self.choices = dict(sources), dict(finals), dict(choices)
        self.events = range(len(skeleton.events))
        self.known = dict(known)

    def base_set(self, name):
        events = self.skeleton.events
        if name.startswith("@"):
            return {e for e in self.events if getattr(events[e].location, "name", 0) == name[1:]}
        return {e for e in self.events if name in events[e].tags}

    def related(self, name, a, b):
        skeleton = self.skeleton
        x, y = skeleton.events[a], skeleton.events[b]
        s, t = skeleton.thread_of(a), skeleton.thread_of(b)
        internal = s == t >= 0
        match name:
            case "po":
                return internal and x.step < y.step
            case "int":
                return internal
            case "ext":
                return s != t
            case "same-instance":
                return internal and x.step == y.step
            case "numbered-before":
                return a < b
            case "loc":
                return x.location == y.location is not None and (
                    internal or type(x.location) is not str
                )
            case "same-low-order-bits":
                return getattr(x.location, "offset", "a") == getattr(y.location, "offset", "b")
        if min(s, t) < 0:
            return False
        start, test = skeleton.starts[s], skeleton.test
        first = dict(test.threads[s].scopes + x.keys).get(name)
        return (
            first == dict(test.threads[t].scopes + y.keys).get(name) is not None
            or (s, t) in test.thread_relations.get(name, ())
            or ((s, x.instruction), (t, y.instruction)) in test.site_relations.get(name, ())
            or (internal and (a - start, b - start) in skeleton.paths[s].edges.get(name, ()))
        )


def compose(left, right):
    successors = {}
    for b, c in right:
        successors.setdefault(b, []).append(c)
    return {(a, c) for a, b in left for c in successors.get(b, ())}


def close(edges):
    while not (longer := compose(edges, edges)) <= edges:
        edges = edges | longer
    return edges


def evaluate(term, execution, variables=None):
    """Return a term's edges. A set comes as its identity relation."""
    if term.free:
        return _compute(term, execution, variables)
    if term not in execution.known:
        execution.known[term] = _compute(term, execution, {})
    return execution.known[term]


def _compute(term, execution, variables):
    events, op = execution.events, term.op
    if op is Op.CHOICE:
        return execution.choices.get(term, set())
    if op is Op.COMPONENT:
        return _solve(term.args[0], execution, variables)[term.data]
    args = [evaluate(arg, execution, variables) for arg in term.args]
    match op:
        case Op.EMPTY | Op.ERROR:
            return set()
        case Op.UNIVERSE:
            return (
                {(e, e) for e in events} if term.kind is Kind.SET else set(product(events, events))
            )
        case Op.BASE if term.kind is Kind.SET:
            return {(e, e) for e in execution.base_set(term.data)}
        case Op.BASE:
            return {x for x in product(events, events) if execution.related(term.data, *x)}
        case Op.CONSTANT:
            return set(term.data)
        case Op.INPUT:
            rf = {(write, read) for read, write in execution.sources.items()}
            return {"rf": rf, "FW": {(w, w) for w in execution.finals.values()}}[term.data]
        case Op.SELECT:
            return args[execution.choices[term.data]]
        case Op.VARIABLE:
            return variables[term.data]
        case Op.NAMED | Op.IDENTITY:
            return args[0]
        case Op.UNION:
            return set().union(*args)
        case Op.INTERSECTION:
            return args[0].intersection(*args[1:])
        case Op.DIFFERENCE:
            return args[0] - args[1]
        case Op.SEQUENCE | Op.RESTRICT:
            edges, *rest = args if op is Op.SEQUENCE else (args[1], args[0], args[2])
            for following in rest:
                edges = compose(edges, following)
            return edges
        case Op.INVERSE:
            return {(b, a) for a, b in args[0]}
        case Op.CLOSURE:
            return close(args[0])
        case Op.PRODUCT:
            return {(a, b) for a, _ in args[0] for b, _ in args[1]}
        case Op.DOMAIN:
            return {(a, a) for a, _ in args[0]}
        case Op.RANGE:
            return {(b, b) for _, b in args[0]}
    raise NotImplementedError(op)


def _solve(recursion, execution, outer):
    keys = [(recursion.data, i) for i in range(len(recursion.args))]
    variables = {**outer, **{key: set() for key in keys}}
    gained = True
    while gained:
        gained = False
        for key, body in zip(keys, recursion.args, strict=True):
            new = evaluate(body, execution, variables)
            gained |= not new <= variables[key]
            variables[key] = new
    return [variables[key] for key in keys]


def holds(check, execution):
    edges = evaluate(check.term, execution)
    if check.predicate is not Predicate.EMPTY:
        edges = close(edges) if check.predicate is Predicate.ACYCLIC else edges
        edges = {(a, b) for a, b in edges if a == b}
    return bool(edges) == check.negated


def _values(choice, skeleton):
    """List a choice's values. An order's forced edges are left to the axiom that repeats them."""
    if choice.op is Op.SELECT:
        return [(choice.data, i) for i in range(len(choice.args))]
    pairs = evaluate(choice.args[0], Execution(skeleton))
    if choice.data.shape is Shape.ORDER:
        linked = close(pairs)
        classes = {frozenset(b for a, b in linked if a == e) for e, _ in linked}
        lines = product(*map(permutations, classes))
        ranks = ({e: i for line in ordering for i, e in enumerate(line)} for ordering in lines)
        values = {frozenset((a, b) for a, b in pairs if rank[a] < rank[b]) for rank in ranks}
    else:
        picks = product(*([(), (pair,)] for pair in pairs))
        values = {frozenset(pair for pick in picked for pair in pick) for picked in picks}
        given = evaluate(choice.args[1], Execution(skeleton))
        values = {x for x in values if given <= x}
        if choice.data.shape is Shape.PARTIAL_ORDER:
            values = {x for x in values if close(x) == x and all(a != b for a, b in x)}
    return [(choice, set(value)) for value in values]


def executions(skeleton, plan):
    fixed = {}
    for sources, finals, choices in product(
        product(*([(r, w) for w in ws] for r, ws in skeleton.sources.items())),
        product(*([(a, w) for w in ws] for a, ws in skeleton.finals.items())),
        product(*(_values(choice, skeleton) for choice in plan.choices)),
    ):
        execution = Execution(skeleton, sources, finals, choices, fixed)
        yield execution
        fixed = {term: edges for term, edges in execution.known.items() if _is_fixed(term)}


@cache
def _is_fixed(term):
    """Whether a term is the same in all the executions of a skeleton."""
    return term.op not in (Op.INPUT, Op.CHOICE, Op.SELECT) and all(map(_is_fixed, term.args))
