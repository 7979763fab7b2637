"""Runs a graph of tasks on LangGraph: a node and one model call for each task.

It reads {url, slots, tasks: [{id, task, depends_on}]} on stdin, and prints
{seconds, outputs}. The time leaves out imports and compiling the graph.
"""

import json
import operator
import sys
import time
import urllib.request
from collections.abc import Callable
from typing import Annotated, Any, TypedDict

from langgraph.graph import START, StateGraph


class State(TypedDict):
    outputs: Annotated[dict[str, str], operator.or_]


def node(url: str, task: dict[str, Any]) -> Callable[[State], State]:
    def ask(state: State) -> State:
        inputs = [state["outputs"][dep] for dep in task["depends_on"]]
        message = {"role": "user", "content": "\n".join([task["task"], *inputs])}
        body = json.dumps({"model": "mock", "messages": [message]}).encode()
        request = urllib.request.Request(
            url + "/v1/chat/completions", body, {"Content-Type": "application/json"}
        )
        with urllib.request.urlopen(request, timeout=120) as response:
            answer = json.load(response)["choices"][0]["message"]["content"]
        return {"outputs": {task["id"]: answer}}

    return ask


def main() -> None:
    job = json.load(sys.stdin)
    builder = StateGraph(State)
    for task in job["tasks"]:
        task["depends_on"] = task.get("depends_on") or []
        builder.add_node(task["id"], node(job["url"], task))
    for task in job["tasks"]:
        # An edge from a list waits for all of it.
        builder.add_edge(task["depends_on"] or START, task["id"])
    graph = builder.compile()
    config = {"max_concurrency": job["slots"], "recursion_limit": len(job["tasks"]) + 1}

    began = time.perf_counter()
    state = graph.invoke({"outputs": {}}, config)
    json.dump({"seconds": time.perf_counter() - began, **state}, sys.stdout)


if __name__ == "__main__":
    main()
