"""Triangular factors of tall matrices, and the test of rank.

Only NumPy's linear algebra is used: unlike SciPy's wrappers it releases the GIL.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from headwater_models.regression.numerics.blocks import Floats, blocks, by_stripes, heartbeat

# Normal equations lose about log10 of this many digits. It is the sum of the uncentred VIFs.
SAFE_INFLATION = 1e6


def weighted_blocks(matrix: Floats, weights: Floats | None) -> Iterator[Floats]:
    roots = None if weights is None else np.sqrt(weights)[:, None]
    for rows in blocks(*matrix.shape):
        yield matrix[rows] if roots is None else matrix[rows] * roots[rows]


def gram(matrix: Floats, weights: Floats | None) -> Floats:
    def part(rows: slice) -> Floats:
        total = np.zeros((matrix.shape[1],) * 2)
        for block in weighted_blocks(matrix[rows], None if weights is None else weights[rows]):
            total += block.T @ block
        return total

    return np.asarray(sum(by_stripes(part, *matrix.shape)))


def safe_cholesky(
    square: Floats, inflation: float = SAFE_INFLATION
) -> tuple[Floats, Floats] | None:
    """R with RᵀR = `square`, and R's inverse; None if `square` is too ill conditioned."""
    scale = np.sqrt(np.diag(square))
    if not (np.isfinite(square).all() and (scale > 0).all()):
        return None
    try:
        root = np.asarray(np.linalg.cholesky(square / scale / scale[:, None], upper=True), float)
    except np.linalg.LinAlgError:
        return None
    inverse = invert_triangle(root)
    if not np.square(inverse).sum() <= inflation:
        return None
    return root * scale, inverse / scale[:, None]


def invert_triangle(root: Floats) -> Floats:
    """Invert an upper triangle recursively. NumPy's general inverse does eight times the work."""
    half = len(root) // 2
    if half < 32:
        return np.asarray(np.linalg.inv(root))
    first, last = invert_triangle(root[:half, :half]), invert_triangle(root[half:, half:])
    corner = -first @ root[:half, half:] @ last
    return np.block([[first, corner], [np.zeros_like(corner.T), last]])


def householder(parts: Iterable[Floats], width: int) -> Floats:
    """The square R of the stacked parts' QR factorisation, taking one part at a time."""
    root = np.zeros((0, width))
    for part in parts:
        root = np.asarray(np.linalg.qr(np.vstack([root, part]), mode="r"))
    return np.vstack([root, np.zeros((width - len(root), width))])


def dependent_columns(root: Floats, noise: Floats) -> dict[int, Floats]:
    """The columns that are linear combinations of earlier ones, each with its coefficients.

    `noise` is each column's relative uncertainty. A column is dependent when its residual is
    within the noise of that combination. No condition number is used, so NIST's ill-conditioned
    Filip polynomial has full rank while a sum of rounded decimals is dependent.
    """
    width = root.shape[1]
    norms = np.linalg.norm(root, axis=0)
    error = noise * norms
    if (np.abs(np.diag(root)) > error).all() and (error @ np.abs(invert_triangle(root)) < 1).all():
        return {}
    basis = np.zeros((width, width))  # orthonormal rows; basis = combinations @ root.T
    combinations = np.zeros((width, width))
    rank, dependent = 0, {}
    for index in range(width):
        heartbeat()
        residual, combination = root[:, index].copy(), np.zeros(width)
        for _ in range(2):  # Gram-Schmidt twice is as orthogonal as Householder
            along = basis[:rank] @ residual
            residual -= along @ basis[:rank]
            combination += along @ combinations[:rank]
        size = np.linalg.norm(residual)
        if size <= error[index] + np.abs(combination) @ error:
            dependent[index] = np.where(
                np.abs(combination) * norms > 1e-7 * norms[index], combination, 0
            )
        else:
            combination[index] = -1
            basis[rank], combinations[rank] = residual / size, -combination / size
            rank += 1
    return dependent


def null_space(root: Floats, tolerance: float = 1e-11) -> Floats:
    """The null space as columns. Unlike SciPy's, it does not depend on the columns' scales."""
    norms = np.linalg.norm(root, axis=0)
    scale = np.where(norms > 1e-13 * norms.max(initial=0), norms, np.inf)
    _, values, directions = np.linalg.svd(root / scale)
    null: Floats = directions[values <= tolerance].T
    return np.where(np.abs(null) > 1e-10, null, 0) / np.where(np.isinf(scale), 1, scale)[:, None]
