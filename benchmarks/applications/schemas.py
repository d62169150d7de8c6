"""The applications. Rules are written as they first come to mind, and the SQL with care."""

from dataclasses import replace
from random import Random

from benchmarks.applications.scenario import Question, Scenario, TableData


def access(scale: float) -> Scenario:
    """Groups within groups are granted roles on folders within folders, and a denial wins."""
    people, teams, folders, files = (int(n * scale) for n in (100_000, 5000, 50_000, 300_000))
    rules = """
        allows(reader, read). allows(writer, read). allows(writer, write).
        belongs(P, T) :- membership(P, T).
        belongs(P, Outer) :- belongs(P, T), nesting(T, Outer).
        under(F, F) :- folder(id: F).
        under(F, Top) :- folder(id: F, parent: Up), under(Up, Top).
        ruled(P, Action, File, Verdict) :-
            file(id: File, folder: F), under(F, Top), rule(Top, T, Role, Verdict),
            belongs(P, T), allows(Role, Action).
        can(P, Action, File) :- ruled(P, Action, File, allow), not ruled(P, Action, File, deny).
        can(P, Action, File) :- file(id: File, owner: P), allows(_, Action).
    """

    def tables(rng: Random) -> dict[str, TableData]:
        any_of = rng.randrange

        def rule() -> tuple:
            verdict = "deny" if rng.random() < 0.05 else "allow"
            return any_of(folders), any_of(teams), rng.choice(["reader", "writer"]), verdict

        return {
            "membership": TableData(
                "person integer, team integer",
                ["person", "team"],
                (
                    (person, team)
                    for person in range(people)
                    for team in rng.sample(range(teams), 2)
                ),
            ),
            "nesting": TableData(
                "part integer, whole integer",
                ["part", "whole"],
                ((team, rng.randint(team // 8, team // 3)) for team in range(20, teams)),
            ),
            "folder": TableData(
                "id integer PRIMARY KEY, parent integer",
                ["parent"],
                ((n, None if n < 100 else any_of(n // 6, n // 3)) for n in range(folders)),
            ),
            "file": TableData(
                "id integer PRIMARY KEY, folder integer, owner integer",
                ["folder", "owner"],
                ((n, any_of(folders), any_of(people)) for n in range(files)),
            ),
            "rule": TableData(
                "folder integer, team integer, role text, verdict text",
                ["folder", "team"],
                (rule() for _ in range(files // 5)),
            ),
        }

    own_teams = """
        WITH RECURSIVE teams(id) AS (
            SELECT team FROM membership WHERE person = :_P
            UNION SELECT whole FROM teams JOIN nesting ON part = teams.id)
    """
    check = Question(
        "check",
        "can(_P, read, File)",
        f"""{own_teams},
        path(id) AS (
            SELECT folder FROM file WHERE id = :File
            UNION SELECT parent FROM path JOIN folder ON folder.id = path.id),
        verdicts AS (
            SELECT verdict FROM path CROSS JOIN rule
            WHERE rule.folder = path.id AND team + 0 IN (SELECT id FROM teams))
        SELECT id FROM file WHERE id = :File
          AND (owner = :_P OR (SELECT max(verdict) FROM verdicts) = 'allow')
        """,
        {"_P": range(people), "File": range(files)},
    )
    listing = Question(
        "list",
        "can(_P, read, File)",
        f"""{own_teams},
        ruled(id, verdict) AS (
            SELECT folder, verdict FROM rule WHERE team IN (SELECT id FROM teams)
            UNION SELECT folder.id, verdict FROM ruled JOIN folder ON parent = ruled.id)
        SELECT id FROM file WHERE owner = :_P
        UNION SELECT id FROM file
        WHERE folder IN (SELECT id FROM ruled GROUP BY id HAVING max(verdict) = 'allow')
        """,
        {"_P": range(people)},
    )
    written = replace(check, name="check after a write", after_a_write=True)
    exported = replace(listing, name="list as a select", exported=True)
    return Scenario(rules, tables, [check, written, listing, exported])


def parts(scale: float) -> Scenario:
    """A bill of materials of eight tiers, whose lines are valid between two dates."""
    tier = int(25_000 * scale)
    rules = """
        valid(W, P, Q) :- line(W, P, Q, From, To), From <= "2022-06-01",
                          (To = null ; To >= "2022-06-01").
        amount(W, P, sum(Q)) :- valid(W, P, Q).
        amount(W, P, sum(Q * N)) :- valid(W, M, Q), amount(M, P, N).
        goes_into(P, W) :- valid(W, P, _).
        goes_into(P, W) :- goes_into(P, M), goes_into(M, W).
    """

    def tables(rng: Random) -> dict[str, TableData]:
        def line(whole: int, part: int) -> tuple:
            end = "2023-01-01" if rng.random() < 0.25 else None
            return whole, part, rng.randint(1, 3), f"{rng.randint(2010, 2023)}-01-01", end

        def below(whole: int) -> range:
            first = (whole // tier + 1) * tier
            return range(first, first + tier)

        columns = "whole integer, part integer, quantity integer, starts text, ends text"
        rows = (line(n, part) for n in range(7 * tier) for part in rng.sample(below(n), 3))
        return {"line": TableData(columns, ["whole", "part"], rows)}

    valid = "starts <= '2022-06-01' AND (ends IS NULL OR ends >= '2022-06-01')"
    explosion = f"""
        WITH RECURSIVE path(id, amount) AS (
            SELECT part, CAST(quantity AS bigint) FROM line WHERE whole = :_W AND {valid}
            UNION ALL SELECT part, amount * quantity FROM path JOIN line ON whole = id AND {valid})
        SELECT id, sum(amount) FROM path GROUP BY id
    """
    where_used = f"""
        WITH RECURSIVE above(id) AS (
            SELECT whole FROM line WHERE part = :_P AND {valid}
            UNION SELECT whole FROM above JOIN line ON part = id AND {valid})
        SELECT id FROM above
    """
    questions = [
        Question("explosion", "amount(_W, P, N)", explosion, {"_W": range(tier)}),
        Question("where used", "goes_into(_P, W)", where_used, {"_P": range(7 * tier, 8 * tier)}),
    ]
    return Scenario(rules, tables, questions)


def family(scale: float) -> Scenario:
    """Twenty generations of one size, so that the answer is as large at any scale."""
    generation = int(50_000 * scale)
    rules = """
        ancestor(D, A) :- parent(D, A).
        ancestor(D, A) :- parent(D, P), ancestor(P, A).
    """

    def tables(rng: Random) -> dict[str, TableData]:
        rows = (
            (n, (n // generation + 1) * generation + rng.randrange(generation))
            for n in range(20 * generation)
        )
        return {"parent": TableData("child integer, parent integer", ["child"], rows)}

    by_hand = """
        WITH RECURSIVE ancestor(id) AS (
            SELECT parent FROM parent WHERE child = :_D
            UNION SELECT parent FROM ancestor JOIN parent ON child = id)
        SELECT id FROM ancestor
    """
    question = Question("ancestors", "ancestor(_D, A)", by_hand, {"_D": range(generation)})
    return Scenario(rules, tables, [question])


def packages(scale: float) -> Scenario:
    """Packages depend on older ones, and advisories name ranges of versions."""
    count = int(100_000 * scale)
    rules = """
        requires(P, D) :- dependency(P, D, runtime).
        requires(P, D) :- requires(P, M), dependency(M, D, runtime).
        vulnerable(P, A) :- package(id: P, version: V), advisory(A, P, Low, High),
                            V >= Low, V < High.
        exposed(P, A) :- requires(P, D), vulnerable(D, A), not waiver(P, A).
        licences(P, L, count()) :- requires(P, D), package(id: D, licence: L).
    """

    def tables(rng: Random) -> dict[str, TableData]:
        any_of = rng.randrange
        return {
            "package": TableData(
                "id integer PRIMARY KEY, version integer, licence text",
                [],
                ((n, any_of(20), f"licence {any_of(12)}") for n in range(count)),
            ),
            "dependency": TableData(
                "package integer, needs integer, scope text",
                ["package", "needs"],
                (
                    (n, older, rng.choice(["runtime", "runtime", "test"]))
                    for n in range(50, count)
                    for older in rng.sample(range(n // 2), 3)
                ),
            ),
            "advisory": TableData(
                "id integer PRIMARY KEY, package integer, low integer, high integer",
                ["package"],
                ((n, any_of(count), any_of(10), any_of(10, 20)) for n in range(count // 5)),
            ),
            "waiver": TableData(
                "package integer, advisory integer",
                ["package, advisory"],
                ((any_of(count), any_of(count // 5)) for _ in range(count // 10)),
            ),
        }

    required = """
        WITH RECURSIVE required(id) AS (
            SELECT needs FROM dependency WHERE package = :_P AND scope = 'runtime'
            UNION SELECT needs FROM required JOIN dependency ON package = id AND scope = 'runtime')
    """
    audit = f"""{required}
        SELECT a.id
        FROM required r JOIN advisory a ON a.package = r.id JOIN package p ON p.id = r.id
        WHERE version >= low AND version < high
          AND NOT EXISTS (SELECT 1 FROM waiver w WHERE w.package = :_P AND advisory = a.id)
    """
    licences = f"""{required}
        SELECT licence, count(*) FROM required JOIN package USING (id) GROUP BY licence
    """
    recent = {"_P": range(count // 2, count)}
    questions = [
        Question("audit", "exposed(_P, A)", audit, recent),
        Question("licences", "licences(_P, L, N)", licences, recent),
    ]
    return Scenario(rules, tables, questions)


def company(scale: float) -> Scenario:
    """A tree of staff, who have salaries and file expenses."""
    staff = int(200_000 * scale)
    rules = """
        manages(B, E) :- employee(id: E, boss: B).
        manages(B, E) :- manages(B, M), manages(M, E).
        payroll(E, sum(S)) :- employee(id: E, salary: S).
        payroll(B, sum(S)) :- employee(id: E, boss: B), payroll(E, S).
        approver(X, B) :- expense(id: X, employee: E, amount: A), manages(B, E),
                          employee(id: B, budget: Limit), Limit >= A.
        waiting(B, X) :- approver(X, B), expense(id: X, state: open).
    """

    def tables(rng: Random) -> dict[str, TableData]:
        any_of = rng.randrange
        return {
            "employee": TableData(
                "id integer PRIMARY KEY, boss integer, salary integer, budget integer",
                ["boss"],
                ((n, n // 6 if n else None, any_of(30, 200), any_of(5000)) for n in range(staff)),
            ),
            "expense": TableData(
                "id integer PRIMARY KEY, employee integer, amount integer, state text",
                ["employee"],
                (
                    (n, any_of(staff), any_of(3000), "open" if rng.random() < 0.1 else "paid")
                    for n in range(2 * staff)
                ),
            ),
        }

    payroll = """
        WITH RECURSIVE team(id, salary) AS (
            SELECT id, salary FROM employee WHERE id = :_B
            UNION ALL SELECT e.id, e.salary FROM team JOIN employee e ON boss = team.id)
        SELECT sum(salary) FROM team
    """
    approvers = """
        WITH RECURSIVE chain(id) AS (
            SELECT boss FROM expense x JOIN employee e ON e.id = x.employee WHERE x.id = :_X
            UNION SELECT boss FROM chain JOIN employee USING (id))
        SELECT id FROM chain JOIN employee USING (id)
        WHERE budget >= (SELECT amount FROM expense WHERE id = :_X)
    """
    inbox = """
        WITH RECURSIVE team(id) AS (
            SELECT id FROM employee WHERE boss = :_B
            UNION ALL SELECT e.id FROM team JOIN employee e ON boss = team.id)
        SELECT x.id FROM team CROSS JOIN expense x
        WHERE x.employee = team.id AND state = 'open'
          AND amount <= (SELECT budget FROM employee WHERE id = :_B)
    """
    managers = {"_B": range(staff // 1000 + 1, staff // 250 + 2)}
    questions = [
        Question("payroll", "payroll(_B, S)", payroll, managers),
        Question("approvers", "approver(_X, B)", approvers, {"_X": range(2 * staff)}),
        Question("inbox", "waiting(_B, X)", inbox, managers),
    ]
    return Scenario(rules, tables, questions)


SCENARIOS = {each.__name__: each for each in (access, parts, family, packages, company)}
