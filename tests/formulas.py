"""The front-end's equations in complex128, one bin at a time and with no care for speed."""

import numpy as np


def wpe(spectrum, taps, delay, iterations=3, power=None):
    dry = []
    for index, observed in enumerate(spectrum.astype(complex)):
        frames = observed.shape[1]
        past = np.concatenate(
            [np.pad(observed, ((0, 0), (delay + tap, 0)))[:, :frames] for tap in range(taps)]
        )
        residual = observed
        for _ in range(iterations):
            variance = np.mean(np.abs(residual) ** 2, axis=0) if power is None else power[index]
            root = np.sqrt(np.maximum(variance, 1e-10 * variance.max()))
            filters = np.linalg.lstsq((past / root).T, (observed / root).T)[0]
            residual = observed - filters.T @ past
        dry.append(residual)
    return np.stack(dry)


def covariance(spectrum, weights):
    spectrum = spectrum.astype(complex)
    products = np.einsum("ft,fct,fdt->fcd", weights, spectrum, spectrum.conj())
    return products / weights.sum(axis=-1)[:, None, None]


def mvdr(spectrum, target_mask, noise_mask, reference=0):
    ratio = np.linalg.solve(covariance(spectrum, noise_mask), covariance(spectrum, target_mask))
    filters = ratio[..., reference] / np.trace(ratio, axis1=1, axis2=2)[:, None]
    return np.einsum("fc,fct->ft", filters.conj(), spectrum)


def slope(function, point, direction, step=1e-6):
    return (function(point + step * direction) - function(point - step * direction)) / (2 * step)
