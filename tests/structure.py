#!/usr/bin/env python3
"""Holds the repository to docs/architecture.md: what each crate may link, no import circles, and no dead links."""

import graphlib
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
AWS, AZURE = r"aws-(?!lc)|lambda_runtime|silversmith-aws", r"azure_|silversmith-azure"
FORBIDDEN = {
    "silversmith-engine": f"tokio|toml|{AWS}|{AZURE}",
    "silversmith-pipeline": f"{AWS}|{AZURE}",
    "silversmith-azure-handler": AWS,
} | {f"silversmith-{function}": AZURE for function in ["ingest", "sweep", "merge", "extract", "load"]}


def tracked(pattern: str) -> list[Path]:
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", pattern]
    paths = (REPOSITORY / name for name in subprocess.check_output(listing, cwd=REPOSITORY, text=True).splitlines())
    return [path for path in paths if path.exists()]


def forbidden_dependencies() -> Iterator[str]:
    for package, pattern in FORBIDDEN.items():
        tree = ["cargo", "tree", "--locked", "--prefix", "none", "--package", package]
        crates = {
            line.split()[0] for line in subprocess.check_output(tree, cwd=REPOSITORY, text=True).splitlines() if line
        }
        yield from (f"{package} depends on {crate}" for crate in sorted(crates) if re.match(pattern, crate))


def import_circles() -> Iterator[str]:
    """Among the top-level modules of each crate."""
    for source in sorted({root.parent for root in tracked("*/src/lib.rs") + tracked("*/src/main.rs")}):
        imports: dict[str, set[str]] = {}
        for path in source.rglob("*.rs"):
            module = path.relative_to(source).parts[0].removesuffix(".rs")
            code = re.sub(r"//.*", "", path.read_text().partition("#[cfg(test)]\nmod ")[0])
            named = set(re.findall(r"\bcrate::(\w+)", code))
            for group in re.findall(r"\bcrate::\{([^;]*)\};", code):
                named |= set(re.findall(r"(?:^|,)\s*(\w+)", group))
            imports.setdefault(module, set()).update(named - {module})
        try:
            graphlib.TopologicalSorter(imports).prepare()
        except graphlib.CycleError as error:
            yield f"{source.relative_to(REPOSITORY)}: {' → '.join(reversed(error.args[1]))}"


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def dead_links() -> Iterator[str]:
    for page in tracked("*.md"):
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                yield f"{page.relative_to(REPOSITORY)} links to {link}, which does not exist"


def main() -> int:
    problems = [*forbidden_dependencies(), *import_circles(), *dead_links()]
    for problem in problems:
        print(problem)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
