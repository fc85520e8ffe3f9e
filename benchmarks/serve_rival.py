"""What a user would write instead of `onmoe serve`: FastAPI around river's logistic regression.

It keeps waiting events in a dict, and nothing on disk. It runs on the same uvicorn.
"""

import socket
import sys
from datetime import datetime
from typing import Any

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from river import linear_model, preprocessing

app, waiting = FastAPI(), {}
scaler, model = preprocessing.StandardScaler(), linear_model.LogisticRegression()


class Predict(BaseModel):
    id: int
    x: dict[str, Any]


class Label(BaseModel):
    id: int
    y: bool


@app.post("/predict")
async def predict(request: Predict) -> dict[str, Any]:
    x, time = request.x, datetime.fromisoformat(request.x["time"])
    numbers = {"amount": x["amount"], "hour": time.hour, "weekday": time.weekday()}
    scaler.learn_one(numbers)
    waiting[request.id] = scaler.transform_one(numbers) | {x["customer"]: 1, x["terminal"]: 1}
    return {"id": request.id, "probability": model.predict_proba_one(waiting[request.id])[True]}


@app.post("/label")
async def label(request: Label) -> dict[str, Any]:
    if (x := waiting.pop(request.id, None)) is not None:
        model.learn_one(x, request.y)
    return {"id": request.id, "learned": x is not None}


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"listening on :{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    quiet: Any = {"access_log": False, "proxy_headers": False, "server_header": False}
    uvicorn.Server(uvicorn.Config(app, log_level="error", **quiet)).run([listener])
