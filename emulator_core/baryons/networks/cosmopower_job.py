"""Train the paper's network with CosmoPower: TABLE MODEL EPOCHS.

CosmoPower's pins clash with ours, so this runs in another interpreter and imports nothing of ours.
"""

import sys

import numpy as np

#: Section 4 of Burger et al. (2025): the rate falls tenfold after 100 epochs without progress.
RATES, PATIENCE, HIDDEN = [1e-2, 1e-3, 1e-4, 1e-5, 1e-6], 100, [32] * 4


def main(table_path: str, model_path: str, epochs: str) -> None:
    """Write ``model_path`` + ".pkl"."""
    from cosmopower import cosmopower_NN

    table, stages = np.load(table_path), len(RATES)
    names = table["names"].tolist()
    cosmopower_NN(parameters=names, modes=np.arange(1), n_hidden=HIDDEN).train(
        training_parameters=dict(zip(names, table["inputs"], strict=True)),
        training_features=table["targets"][:, None],
        filename_saved_model=model_path,
        learning_rates=RATES,
        batch_sizes=[1024] * stages,
        gradient_accumulation_steps=[1] * stages,
        patience_values=[PATIENCE] * stages,
        max_epochs=[int(epochs)] * stages,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
