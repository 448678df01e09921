import threading

import numpy as np

from sarjax.classifiers.network import map_batches


def test_map_batches_keeps_the_order_of_batches_that_finish_out_of_order():
    last_batch_done = threading.Event()

    def double_batch(batch):
        if batch[0] == 0:
            assert last_batch_done.wait(30)
        if batch[0] == 8:
            last_batch_done.set()
        return {"values": 2 * batch}

    result = map_batches(double_batch, np.split(np.arange(10), [4, 8]), 4)
    assert result["values"].tolist() == list(range(0, 20, 2))
