from concurrent.futures import ThreadPoolExecutor

import torch

from headwater.engine.threads import run_with_threads, use_threads


def test_one_thread_takes_cores_and_new_threads_do_not():
    def in_new_thread():
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(torch.get_num_threads).result()

    usual = in_new_thread()
    with ThreadPoolExecutor(1, "model", use_threads, (usual + 1,)) as model:
        assert model.submit(torch.get_num_threads).result() == usual + 1
        assert run_with_threads(usual + 2, torch.get_num_threads) == usual + 2
        assert model.submit(torch.get_num_threads).result() == usual + 1
        assert in_new_thread() == usual
