from concurrent.futures import ThreadPoolExecutor

import torch

from headwater.inference.threads import borrow_cores, take_cores


def test_one_thread_takes_cores_and_new_threads_do_not():
    def in_new_thread():
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(torch.get_num_threads).result()

    usual = in_new_thread()
    with ThreadPoolExecutor(1, "model", take_cores, (usual + 1,)) as model:
        assert model.submit(torch.get_num_threads).result() == usual + 1
        assert borrow_cores(usual + 2, torch.get_num_threads) == usual + 2
        assert model.submit(torch.get_num_threads).result() == usual + 1
        assert in_new_thread() == usual
