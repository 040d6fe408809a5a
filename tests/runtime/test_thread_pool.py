from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import ThreadpoolController

from textlathe.runtime.thread_pool import parallel_map_single_threaded_blas


def test_concurrent_calls_restore_blas_thread_counts():
    blas = ThreadpoolController().select(user_api="blas")
    matrix = np.ones((200, 200))

    def get_thread_counts():
        return [pool["num_threads"] for pool in blas.info()]

    def square_matrix(operand):
        return (operand @ operand)[0, 0], get_thread_counts()

    def square_matrices(_):
        return parallel_map_single_threaded_blas(square_matrix, [matrix] * 3)

    initial_counts = get_thread_counts()
    with ThreadPoolExecutor(4) as pool:
        results = [result for call in pool.map(square_matrices, range(40)) for result in call]
    assert get_thread_counts() == initial_counts
    assert all(value == 200 and min(counts, default=1) == 1 for value, counts in results)


def test_nested_calls_do_not_wait_for_the_outer_limit():
    def negate_values(values):
        return parallel_map_single_threaded_blas(np.negative, values)

    results = parallel_map_single_threaded_blas(negate_values, [[1, 2], [3, 4]])
    assert results == [[-1, -2], [-3, -4]]
