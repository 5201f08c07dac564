"""One process's share of the service: the engines on one device, behind the KServe v2 routes."""

import logging
import os
import re
from collections.abc import Mapping

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

import stoker
from stoker.serve.batching import Batcher
from stoker.serve.protocol import BadRequestError, Inference, describe

MODEL_ROUTE = re.compile(r"/v2/models/([^/]+)(?:/versions/1)?(|/ready|/stats|/infer)")


def refusal(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status)


def exit_if_faulted(batcher: Batcher) -> None:
    """A GPU's fault lasts as long as the process, and Ray replaces a process that has gone."""
    try:
        probe = batcher.engine.context()
        probe.wait(probe.stream)
    except stoker.Error as error:
        logging.getLogger("ray.serve").critical("The device is unusable: %s", error)
        os._exit(1)


class Replica:
    def __init__(
        self,
        engines: Mapping[str, str],
        device: str,
        threads: int,
        max_batch: int,
        max_request_bytes: int,
    ) -> None:
        self.max_request_bytes = max_request_bytes
        self.models = {
            name: Batcher(stoker.load(path, device, threads), max_batch)
            for name, path in engines.items()
        }

    async def __call__(self, request: Request) -> Response:
        path = request.scope["path"]
        if path in ("/v2/health/live", "/v2/health/ready"):
            return Response()
        if path == "/v2":
            about = {"name": "stoker", "version": stoker.__version__}
            return JSONResponse(about | {"extensions": ["binary_tensor_data"]})
        route = MODEL_ROUTE.fullmatch(path)
        if not route or route[1] not in self.models:
            return refusal(404, f"There is no {path}. The models are {list(self.models)}.")
        name, action = route.groups()
        batcher = self.models[name]
        if action == "/infer":
            return await self.infer(name, batcher, request)
        if action == "/stats":
            counts = {"inference_count": batcher.requests, "execution_count": batcher.runs}
            return JSONResponse({"model_stats": [{"name": name, "version": "1", **counts}]})
        if action == "/ready":
            return Response()
        return JSONResponse(
            {
                "name": name,
                "versions": ["1"],
                "platform": "stoker",
                "inputs": [describe(port) for port in batcher.engine.inputs],
                "outputs": [describe(port) for port in batcher.engine.outputs],
            }
        )

    async def infer(self, name: str, batcher: Batcher, request: Request) -> Response:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > self.max_request_bytes:
                return refusal(413, f"A request may have {self.max_request_bytes} bytes at most.")
        engine = batcher.engine
        try:
            inference = Inference.parse(bytes(body), request.headers, engine.inputs, engine.outputs)
            outputs = await batcher.infer(inference.inputs)
        except BadRequestError as error:
            return refusal(400, str(error))
        except stoker.Error as error:
            exit_if_faulted(batcher)
            return refusal(400, str(error))
        content, headers = inference.answer(name, outputs)
        return Response(content, headers=headers)
