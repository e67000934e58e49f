"""Random catalogues and queries, and three judges of a plan that share no logic with the planner.

The brute force takes only the planner's estimates of sizes, which are the problem's input.
"""

import itertools
import math
import random
from collections import Counter
from dataclasses import dataclass, field

import duckdb
import numpy as np
import sqlglot

from vaws_spark import PolicyError
from vaws_spark.sites import Catalogue, dialect
from vaws_spark.sites.planning.binding import bind
from vaws_spark.sites.planning.fragments import cut
from vaws_spark.sites.planning.planner import plan
from vaws_spark.sites.planning.sizes import Sizes

COLUMNS = {"k": "bigint", "j": "int", "v": "bigint", "s": "string"}


@dataclass
class Case:
    entries: dict
    home: str
    sql: str = ""
    used: list = field(default_factory=list)  # each mention of a table, with its columns

    def plan(self, planner="latency"):
        try:
            return plan(Catalogue.of(self.entries), self.sql, self.home, planner=planner)
        except PolicyError:
            return None

    def may_hold(self, site, table, columns):
        entry, level = self.entries["tables"][table], self.entries["sites"][site]["level"]
        labels = [entry, *(entry["columns"][name] for name in columns)]
        return all(level >= e.get("level", 0) and site in e.get("sites", [site]) for e in labels)

    def replicas(self, table, columns):
        held = self.entries["tables"][table]["replicas"]
        return [site for site in held if self.may_hold(site, table, columns)]

    def has_a_lawful_plan(self):
        return all(self.replicas(*use) and self.may_hold(self.home, *use) for use in self.used)


def random_case(seed, most_sites=6, most_relations=6, *, is_plain=False):
    """A plain query has only inner joins of tables."""
    dice = random.Random(seed)
    names = [f"s{n}" for n in range(dice.randint(2, most_sites))]
    sites = {
        name: {
            "address": f"grpc://127.0.0.1:{n + 1}",
            "level": dice.randint(0, 2) if n else dice.choice([1, 2, 2, 2, 2]),
            "rows_per_second": 10 ** dice.uniform(5, 8),
        }
        for n, name in enumerate(names)
    }
    links = [
        {"between": pair, "latency_ms": dice.uniform(1, 80), "mbps": 10 ** dice.uniform(0, 3)}
        for pair in itertools.combinations(names, 2)
    ]
    tables = {f"t{n}": _table(dice, sites) for n in range(4)}
    case = Case({"sites": sites, "links": links, "tables": tables}, names[0])
    case.sql = _select(dice, case, dice.randint(1, most_relations), is_plain)
    return case


def _table(dice, sites):
    def some(keep):
        return [
            site
            for site in sites
            if site in keep or dice.random() < (0.95 if site == "s0" else 0.5)
        ]

    replicas, rows = dice.sample(sorted(sites), dice.randint(1, 2)), 10 ** dice.uniform(1, 7)
    table = {"level": dice.randint(0, min(sites[site]["level"] for site in replicas)), "rows": rows}
    table |= {"sites": some(replicas)} if dice.random() < 0.3 else {}
    table |= {"replicas": dict.fromkeys(replicas, "unused"), "columns": {}}
    for name, kind in COLUMNS.items():
        column = table["columns"][name] = {"type": kind, "distinct": rows ** dice.uniform(0.1, 1)}
        if dice.random() < 0.06:
            column["level"] = dice.randint(table["level"], 2)
        if dice.random() < 0.06:
            column["sites"] = [s for s in some(replicas[:1]) if s in table.get("sites", sites)]
    return table


def _select(dice, case, count, is_plain):
    uses = []

    def column(among=None, names="kjv"):
        number, name = dice.choice(among or range(len(uses))), dice.choice(names)
        uses[number].add(name)
        return f"r{number}.{name}"

    def condition(depth=0):
        kind = dice.randrange(5 if depth else 8)
        if kind == 5:
            return f"({condition(1)} AND {condition(1)} OR {condition(1)} AND {condition(1)})"
        if kind == 6:
            shared = condition(1)
            return f"({shared} AND {condition(1)} OR {shared} AND {condition(1)})"
        return [
            lambda: f"{column()} < {dice.randint(1, 3)}",
            lambda: f"{column()} IS {dice.choice(['', 'NOT '])}NULL",
            lambda: f"{column()} {dice.choice(['=', '<='])} {column()}",
            lambda: f"coalesce({column(names='s')}, 'a') = 'a'",
            lambda: f"{column()} IN (0, 1)",
        ][kind % 5]()

    text = ""
    for number in range(count):
        source = dice.choice(sorted(case.entries["tables"]))
        uses.append(set())
        if not is_plain and dice.random() < 0.1:
            case.used.append((source, {*COLUMNS}))
            source = f"(SELECT k, j, max(v) AS v, min(s) AS s FROM {source} GROUP BY k, j)"
        else:
            case.used.append((source, uses[-1]))
        if not number:
            text = f"FROM {source} r0"
            continue
        kind = "" if is_plain else dice.choice([""] * 8 + ["LEFT", "LEFT", "RIGHT", "FULL"])
        names = dice.choice(["kj", "kj", "s"])
        on = []
        if dice.random() > 0.08:
            on.append(f"{column(range(number), names)} = {column([number], names)}")
        on += [condition() for _ in range(dice.choice([0, 0, 0, 1]))]
        text += f" {kind} JOIN {source} r{number} ON {' AND '.join(on) or 'true'}"
    where = " AND ".join(condition() for _ in range(dice.choice([0, 1, 1, 2])))
    text += f" WHERE {where}" * bool(where)
    keys = [column(names="kjs") for _ in range(dice.randint(0, 2))]
    if dice.random() < 0.4:
        return f"SELECT {dice.choice(['', 'DISTINCT'])} {', '.join([*keys, column()])} {text}"
    owner = [dice.randrange(count)]
    calls = [
        f"{name}({column(owner)})"
        for name in dice.sample(["sum", "min", "count", "avg"], dice.randint(0, 2))
    ]
    calls += (
        ["count(*)", f"sum({column()} * {column()}) + 1"] if dice.random() < 0.2 else ["count(*)"]
    )
    group = f" GROUP BY {', '.join(keys)}" * bool(keys) + dice.choice(["", " HAVING count(*) > 1"])
    return f"SELECT {', '.join(keys + calls)} {text}{group}"


def fragments_of(chosen):
    return cut(chosen.root, lambda _: "bigint")


def violations(case, fragments):
    """Follow each column through the fragments, to every site that gets anything made from it."""
    made_from, found = {}, []
    for fragment in fragments:
        sources = {(table, tuple(columns)) for table, columns in fragment.reads.items()}
        found += [
            t for t, _ in sources if fragment.site not in case.entries["tables"][t]["replicas"]
        ]
        for name in fragment.needs:
            recipient, inherited = made_from[name]
            found += [name] * (recipient != fragment.site)
            sources |= inherited
        made_from[fragment.name] = fragment.to, sources
        seen_by = {fragment.site, fragment.to}
        if fragment.sieve_out:
            made_from[fragment.sieve_name] = fragment.sieve_out.to, sources
            seen_by.add(fragment.sieve_out.to)
        found += [
            (site, use) for site in seen_by for use in sources if not case.may_hold(site, *use)
        ]
    return found + ["the answer"] * (fragments[-1].to != case.home)


def least_seconds(case):
    """Of every tree of joins, with each choice of replica, site and semijoin. None is pruned."""
    catalogue, sites = Catalogue.of(case.entries), case.entries["sites"]
    sizes = Sizes(block := bind(dialect.parse(case.sql), catalogue, None), catalogue)
    known = sizes.of(np.arange(1 << len(case.used)))
    links = {frozenset(link["between"]): link for link in case.entries["links"]}

    def members(mask):
        return [n for n in range(len(case.used)) if mask >> n & 1]

    def lawful(mask):
        return [s for s in sites if all(case.may_hold(s, *case.used[n]) for n in members(mask))]

    def shipping(size, a, b, handling=0.01):
        link = links.get(frozenset([a, b]))
        return link["latency_ms"] / 1000 + size * 8 / link["mbps"] / 2**20 + handling if link else 0

    def intake(size, origin, site):
        """No site here states its bandwidth, so each has that of its fastest link."""
        fastest = max(link["mbps"] for pair, link in links.items() if site in pair)
        return size * 8 / fastest / 2**20 * (origin != site)

    def component(mask):
        grown = mask | sum(
            {1 << n for c in block.conditions if c.needs & mask for n in members(c.needs)}
        )
        return mask if grown == mask else component(grown)

    def may_join(left, right):
        ties = [c.needs for c in block.conditions]
        ties += [1 << a.relation | 1 << b.relation for a, b in block.equal_pairs()]
        is_tied = any(tie & left and tie & right for tie in ties)
        return is_tied or any(right & ~component(1 << n) for n in members(left))

    def plans(mask):
        if len(numbers := members(mask)) == 1:
            for site in case.replicas(*case.used[numbers[0]]):
                yield site, sizes.stored[numbers[0]] / sites[site]["rows_per_second"]
        for left in (m for m in range(1, mask) if m & mask == m and may_join(m, mask - m)):
            right = mask - left
            rows = known.rows[[left, right, mask]].sum()
            for (a, first), (b, second), site in itertools.product(
                plans(left), plans(right), lawful(mask)
            ):
                work, size = rows / sites[site]["rows_per_second"], known.bytes[right]
                sides = [(first, known.bytes[left], a), (second, size, b)]
                waits = [t + shipping(n, at, site) - intake(n, at, site) for t, n, at in sides]
                wait = sum(waits) if a == b == site else max(waits)
                yield site, wait + sum(intake(n, at, site) for _, n, at in sides) + work
                for n, _ in enumerate(sizes.sieves if a == site != b and b in lawful(left) else ()):
                    if known.has_target[right, n] and known.keeps[left, n] < 1:
                        ready = max(first + shipping(known.sieve_bytes[left, n], a, b), second)
                        yield site, ready + shipping(size * known.keeps[left, n], b, site) + work

    everything = block.everything
    costs = [
        cost
        + known.rows[everything] / sites[site]["rows_per_second"]
        + shipping(sizes.result[1], site, case.home, handling=0)
        for site, cost in plans(everything)
    ]
    return min(costs, default=math.inf) if case.home in lawful(everything) else math.inf


def fill(database, dice):
    for table in range(4):
        values = [
            [dice.choice([0, 1, 2, 3, "NULL"]) for _ in "kjv"]
            + [dice.choice(["'a'", "'b'", "'c'", "NULL"])]
            for _ in range(6)
        ]
        rows = ", ".join(f"({', '.join(map(str, row))})" for row in values)
        database.execute(f"CREATE TABLE stored_t{table} (k bigint, j int, v bigint, s text)")
        database.execute(f"INSERT INTO stored_t{table} VALUES {rows}")


def answer(database, sql, reads, earlier=()):
    """From DuckDB, which sees only the columns in `reads`."""
    views = [f"{t} AS (SELECT {', '.join(c) or 1} FROM stored_{t})" for t, c in reads.items()]
    text = f"WITH {', '.join([*views, *earlier] or ['_ AS (SELECT 1)'])} {sql}"
    return database.sql(sqlglot.transpile(text, "spark", "duckdb")[0])


def answer_by_fragments(database, fragments):
    for fragment in fragments:
        *earlier, (_, last) = fragment.steps.items()
        rows = answer(database, last, fragment.reads, [f"{n} AS ({text})" for n, text in earlier])
        if sieve := fragment.sieve_in:
            (maker,) = (each for each in fragments if each.sieve_name == sieve.block)
            rows = rows.filter(
                f"{sieve.column} IN (SELECT {maker.sieve_out.column} FROM {maker.name})"
            )
        if fragment.is_answer:
            return rows.fetchall()
        database.execute(f"CREATE OR REPLACE TABLE {fragment.name} AS {rows.sql_query()}")


def judge(seeds):
    """Check each case's plans for violations, and a small case against brute force."""
    tally = dict.fromkeys(["plans", "refusals", "sieves"], 0)
    for seed in seeds:
        is_small = seed % 4 == 0
        case = random_case(seed, *(3, 3 + (seed % 40 == 0)) * is_small, is_plain=is_small)
        chosen = case.plan("paper" if seed % 4 == 1 else "latency")
        assert bool(chosen) == case.has_a_lawful_plan(), seed
        tally["plans" if chosen else "refusals"] += 1
        if chosen:
            fragments = fragments_of(chosen)
            assert violations(case, fragments) == [], seed
            tally["sieves"] += any(each.sieve_out for each in fragments)
        if is_small:
            assert math.isclose(chosen.cost if chosen else math.inf, least_seconds(case)), seed
    return tally


def compare_answers(seeds):
    """Run each case whole and as fragments. Return how many had any rows."""
    filled = 0
    with duckdb.connect(config={"threads": 1}) as database:
        fill(database, random.Random(1))
        for seed in seeds:
            if chosen := (case := random_case(seed, 4, 5)).plan():
                whole = answer(database, case.sql, dict.fromkeys(case.entries["tables"], COLUMNS))
                rows = Counter(whole.fetchall())
                assert Counter(answer_by_fragments(database, fragments_of(chosen))) == rows, seed
                filled += bool(rows)
    return filled
