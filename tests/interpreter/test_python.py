"""Programs on constants: the interpreter must compute what CPython does."""

import pytest
from snippets import UNKNOWN, execute, interpret, plain

EXPRESSIONS = {
    "arithmetic": "[7 + 2, 7 - 2, 7 * 2, 7 / 2, 7 // 2, 7 % 2, 7 ** 2, -7 // 2]",
    "bits": "[6 & 3, 6 | 3, 6 ^ 3, 6 << 1, 6 >> 1, ~6]",
    "unary": "[-1.5, +2, not 0, not 'a']",
    "and and or give an operand": "[0 or 'b', 1 and 'b', 0 and 'b', [] or [1], None or 0]",
    "orderings": "[1 < 2, 2 <= 2, 1 > 2, 1 >= 2, 'a' < 'b']",
    "chained comparison": "[1 < 2 < 3, 1 < 3 < 2, 3 < 1 < 2]",
    "equality": "[1 == 1.0, 1 != 2, None is None, [] is not None, [] == [], [1] == [1]]",
    "membership": "[1 in [1], 2 in (1,), 'a' in {'a': 1}, 'b' in 'abc', 3 not in [1]]",
    "conditional": "['a' if [] else 'b', 'a' if {1: 2} else 'b']",
    "indexing": "[[1, 2, 3][0], [1, 2, 3][-1], {'a': 1}['a']]",
    "slices": "[[1, 2, 3][1:], (1, 2, 3)[:-1], [1, 2, 3][::-1], [1, 2, 3][::2]]",
    "joined and repeated": "[[1] + [2], (1,) * 3, 2 * [0], 'a' + 'b', 'ab' * 2]",
    "starred displays": "[[*[1, 2], 3], {**{'a': 1}, 'a': 2, 'b': 3}, {'a': 1} | {'b': 2}]",
    "nested comprehension": "[(i, j) for i in range(3) if i for j in range(i)]",
    "dictionary comprehension": "{k: v * 2 for k, v in {'a': 1, 'b': 2}.items()}",
    "text methods": "['A'.lower(), 'a,b'.split(','), 'ab'.startswith('a'), '{}!'.format(1)]",
    "f-string": "f'layer{1 + 1}'",
    "range": "[list(range(3)), list(range(1, 7, 2)), list(range(2, 0, -1))]",
    "len": "[len([1, 2]), len({}), len((1,))]",
    "enumerate": "[(i, v) for i, v in enumerate('ab', 1)]",
    "zip stops at the shortest": "[a + b for a, b in zip([1, 2, 3], [10, 20])]",
    "map and filter": "[list(map(lambda v: v + 1, [1, 2])), list(filter(None, [0, 1, 2]))]",
    "reversed": "list(reversed([1, 2, 3]))",
    "sorted": "[sorted([3, 1, 2]), sorted('ba'), sorted([1, 2], reverse=True)]",
    "sum, max and min": "[sum([1, 2], 10), sum(v for v in [1, 2]), max(1, 2), min(1, 2.5)]",
    "any and all": "[any([0, 1]), all([0, 1]), any([]), all([])]",
    "conversions": "[int('3'), float(2), str(1), abs(-2), round(2.6), bool([])]",
    "isinstance": "[isinstance(1, int), isinstance([], (tuple, dict)), isinstance({}, dict)]",
    "dict": "[dict([('a', 1)], b=2), {'a': 1}.get('b', 5), list({'a': 1}.values())]",
    "lambda with a default": "(lambda a, b=2: a * b)(3)",
}

PROGRAMS = {
    "unpacking": "a, (b, c), *d = 1, (2, 3), 4, 5\nresult = [a, b, c, d]",
    "swap": "a, b = 1, 2\na, b = b, a\nresult = [a, b]",
    "+= extends a list that another name holds": "a = result = [1]\na += [2]",
    "+= makes a new tuple": "a = result = (1,)\na += (2,)",
    "item and slice assignment": "result = [1, 2, 3]\nresult[0] += 5\nresult[1:] = [9]",
    "del": "result = [{'a': 1, 'b': 2}, 0]\ndel result[0]['a'], result[1]",
    "walrus in a comprehension": "[(last := v) for v in (1, 2)]\nresult = last",
    "a comprehension's variable is its own": "result = 0\n[result for result in (1, 2)]",
    "list methods": """
        result = [1]
        result.append(2); result.insert(0, 3); result.extend([4, 5]); result.reverse()
        result.append(result.pop(0))
    """,
    "dictionary methods": """
        result = {'a': 1}
        result.update(b=2); result.setdefault('a', 9); result['c'] = result.pop('b')
    """,
    "break, continue and else": """
        result = []
        for i in range(4):
            if i == 0:
                continue
            if i == 2:
                break
            result.append(i)
        else:
            result.append('never')
        for i in []:
            pass
        else:
            result.append('else')
    """,
    "match": """
        match 'b':
            case 'a':
                result = 1
            case other if other == 'c':
                result = 2
            case other:
                result = other
    """,
    "a raise reaches its handler": """
        result = []
        try:
            raise ValueError
        except ValueError:
            result.append('handler')
        else:
            result.append('else')
        finally:
            result.append('finally')
    """,
    "every kind of parameter": """
        def f(a, /, b, c=3, *rest, d, e=5, **named):
            return [a, b, c, rest, d, e, named]
        result = [f(1, 2, d=4), f(*[1, 2, 0, 9], **{'d': 4, 'z': 0})]
    """,
    "a mutable default is shared": """
        def f(seen=[]):
            seen.append(1)
            return len(seen)
        result = [f(), f()]
    """,
    "a closure sees later bindings": """
        def outer():
            v = 1
            late, early = lambda: v, lambda v=v: v
            v = 2
            return [late(), early()]
        result = outer()
    """,
    "nonlocal and global": """
        total = 0
        def outer():
            count = 0
            def bump():
                nonlocal count
                global total
                count += 1
                total += 10
            bump(); bump()
            return count
        result = [outer(), total]
    """,
    "decorators apply from the inside": """
        def tag(name):
            return lambda f: lambda: [name, *f()]
        @tag('outer')
        @tag('inner')
        def f():
            return []
        result = f()
    """,
    "a generator and its consumer take turns": """
        log = {}
        def numbers():
            log['made 1'] = 0
            yield 1
            log['made 2'] = 0
            yield from [2]
        for n in numbers():
            log[f'used {n}'] = 0
        result = list(log)
    """,
    "with enters and leaves, also on return": """
        result = []
        class Manager:
            def __enter__(self):
                result.append('enter')
                return 'value'
            def __exit__(self, *error):
                result.append('exit')
        def f():
            with Manager() as value:
                return value
        result.append(f())
    """,
    "super follows a diamond": """
        class A:
            def f(self): return ['A']
        class B(A):
            def f(self): return ['B', *super().f()]
        class C(A):
            def f(self): return ['C', *super().f()]
        class D(B, C):
            pass
        result = D().f()
    """,
    "bindings of members": """
        class A:
            size = 1
            @property
            def double(self): return self.size * 2
            @staticmethod
            def same(v): return v
            @classmethod
            def name(cls): return cls.__name__
        a = A()
        a.size = 4
        result = [a.double, A.size, a.same(3), a.name()]
    """,
    "a property's setter": """
        class A:
            @property
            def v(self): return self._v
            @v.setter
            def v(self, new): self._v = new * 2
        a = A()
        a.v = 1
        result = a.v
    """,
    "special methods": """
        class A:
            def __call__(self, v): return v + 1
            def __getitem__(self, k): return k * 2
            def __len__(self): return 7
            def __add__(self, v): return v
            def __getattr__(self, name): return name
        a = A()
        result = [a(1), a[2], len(a), a + 5, a.missing]
    """,
    "attributes by name": """
        class A: pass
        a = A()
        setattr(a, 'v', 1)
        a.__dict__.update(w=2)
        result = [getattr(a, 'v'), a.w, getattr(a, 'z', 3), hasattr(a, 'v'), hasattr(a, 'z')]
    """,
    "dataclasses": """
        from dataclasses import dataclass, field
        @dataclass
        class A:
            size: int
            seen: list = field(default_factory=list)
            def __post_init__(self):
                self.seen.append(self.size)
        result = [A(1).seen, A(size=2).seen]
    """,
    "named tuples": """
        from collections import namedtuple
        p = namedtuple('P', 'a b')(1, b=2)
        result = [p.a, p[1], p._replace(a=5).a, p._asdict()]
    """,
    "a deque forgets": """
        from collections import deque
        d = deque([1], maxlen=2)
        d.append(2); d.append(3)
        result = [d.popleft(), len(d)]
    """,
    "defaultdict": """
        from collections import defaultdict
        d = defaultdict(list)
        d['a'].append(1); d['a'].append(2)
        result = d['a']
    """,
    "functools": """
        import functools, operator
        minus = functools.partial(lambda a, b: a - b, 5)
        result = [minus(1), functools.reduce(operator.mul, [2, 3], 4)]
    """,
    "chain": """
        from itertools import chain
        result = [list(chain([1], (2,))), list(chain.from_iterable([[1], [2]]))]
    """,
    "copies": """
        import copy
        a = [[1]]
        shallow, deep = copy.copy(a), copy.deepcopy(a)
        a[0].append(2); a.append(3)
        result = [shallow, deep]
    """,
    "contextmanager and ExitStack": """
        import contextlib
        result = []
        @contextlib.contextmanager
        def noted():
            result.append('before')
            yield 1
            result.append('after')
        class Named:
            def __init__(self, name): self.name = name
            def __enter__(self): pass
            def __exit__(self, *error): result.append(self.name)
        with noted() as v, contextlib.ExitStack() as stack:
            stack.enter_context(Named('a')); stack.enter_context(Named('b'))
            result.append(v)
    """,
}

BEYOND_THE_MODEL = {
    "a short while": "result = 0\nwhile result < 2:\n    result += 1",
    "digits of round": "result = round(2.567, 1)",
    "base of int": "result = int('11', 2)",
    "format of an f-string": "result = f'{3:02d}'",
    "conversion of an f-string": "result = f'{\"a\"!r}'",
    "key of sorted": "result = sorted([1, 2], key=lambda v: -v)",
    "key of max": "result = max(1, 2, key=lambda v: -v)",
    "a power that is too large": "result = 2 ** 100",
    "a long loop": "result = 0\nfor i in range(100):\n    result += 1",
    "a long while": "result = 0\nwhile result < 9:\n    result += 1",
    "deep recursion": "def f(n):\n    return n and f(n - 1) + 1\nresult = f(9)",
    "an error that a call raises": """
        try:
            result = int('a')
        except ValueError:
            result = 0
    """,
}

CONSTANT = {name: f"result = {text}" for name, text in EXPRESSIONS.items()} | PROGRAMS


@pytest.mark.parametrize("code", CONSTANT.values(), ids=CONSTANT)
def test_the_result_is_cpythons(code):
    ran = interpret(code, prelude="")
    assert repr(plain(ran["result"])) == repr(execute(code, prelude="")["result"])
    assert not ran.machine.log.faults


@pytest.mark.parametrize("code", BEYOND_THE_MODEL.values(), ids=BEYOND_THE_MODEL)
def test_a_result_that_is_not_cpythons_is_unknown_or_rests_on_a_recorded_guess(code):
    ran = interpret(code, prelude="")
    expected = execute(code, prelude="")["result"]
    assert plain(ran["result"]) in (expected, UNKNOWN) or ran.machine.journal.latest_guess
