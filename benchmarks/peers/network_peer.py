"""Train the same ReLU networks with Adam in one peer, and print each one's timings as JSON.

Every peer reshuffles each epoch, and scores the validation rows after it, as mlpx does.
"""

import argparse
import json
import time
import warnings
from itertools import pairwise

import numpy as np


def keras(data, options, rate, seed, steps_per_execution=1):
    import keras

    keras.utils.set_random_seed(seed)
    layers = [keras.Input(data["x_train"].shape[1:])]
    for width in options.hidden:
        layers.append(keras.layers.Dense(width, activation="relu"))
        layers += [keras.layers.Dropout(options.dropout)] if options.dropout else []
    model = keras.Sequential([*layers, keras.layers.Dense(10)])
    model.compile(
        keras.optimizers.Adam(rate),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
        steps_per_execution=steps_per_execution,
    )
    ends = [time.perf_counter()]
    model.fit(
        data["x_train"],
        data["y_train"],
        options.batch,
        options.epochs,
        verbose=0,
        validation_data=(data["x_validation"], data["y_validation"]),
        validation_batch_size=max(512, options.batch),
        callbacks=[
            keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
        ],
    )
    return ends, model.predict(data["x_test"], batch_size=10_000, verbose=0).argmax(1)


def torch(data, options, rate, seed):
    import torch
    from torch import nn

    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    if torch.cuda.is_available():
        torch.set_default_device("cuda")
    tensors = {name: torch.as_tensor(array) for name, array in data.items()}
    x, y, layers = tensors["x_train"], tensors["y_train"], []
    for fans in pairwise([x.shape[1], *options.hidden]):
        layers += [nn.Linear(*fans), nn.ReLU()] + [nn.Dropout(options.dropout)] * bool(
            options.dropout
        )
    model = nn.Sequential(*layers, nn.Linear(options.hidden[-1], 10))
    optimizer = torch.optim.Adam(model.parameters(), rate, fused=True)
    ends = [time.perf_counter()]
    for _ in range(options.epochs):
        model.train()
        for rows in torch.randperm(len(x)).split(options.batch):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            logits = model(tensors["x_validation"])
            nn.functional.cross_entropy(logits, tensors["y_validation"]).item()
        ends.append(time.perf_counter())
    with torch.no_grad():
        return ends, model(tensors["x_test"]).argmax(1).cpu().numpy()


def sklearn(data, options, rate, seed):
    from sklearn.neural_network import MLPClassifier

    model = MLPClassifier(
        options.hidden,
        alpha=0,
        batch_size=options.batch,
        learning_rate_init=rate,
        random_state=np.random.RandomState(seed),
    )
    ends = [time.perf_counter()]
    for _ in range(options.epochs):
        model.partial_fit(data["x_train"], data["y_train"], classes=np.arange(10))
        model.predict_proba(data["x_validation"])
        ends.append(time.perf_counter())
    return ends, model.predict(data["x_test"])


TOOLS = {
    "keras": keras,
    "keras-steps": lambda *given: keras(*given, steps_per_execution=32),
    "torch": torch,
    "sklearn": sklearn,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", choices=TOOLS)
    parser.add_argument("data", help="an .npz file")
    parser.add_argument("--hidden", type=int, nargs="+")
    parser.add_argument("--batch", type=int)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--dropout", type=float, default=0)
    parser.add_argument("--rates", type=float, nargs="+", default=[0.001])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    data = {
        name: array / np.float32(255) if name[0] == "x" and array.dtype == np.uint8 else array
        for name, array in np.load(options.data).items()
    }
    trials = []
    for rate in options.rates:
        for seed in options.seeds:
            ends, predicted = TOOLS[options.tool](data, options, rate, seed)
            trials.append(
                {"epochs": np.diff(ends).tolist(), "accuracy": (predicted == data["y_test"]).mean()}
            )
    print(json.dumps(trials))


if __name__ == "__main__":
    main()
