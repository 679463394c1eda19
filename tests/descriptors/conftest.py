import numpy as np
import pytest


class SignalFactory:
    """Test signals at 44.1 kHz, 2 s long."""

    rate = 44_100
    time_s = np.arange(2 * rate) / rate

    def make_sine(self, frequency_hz, amplitude=0.5):
        return amplitude * np.sin(2 * np.pi * frequency_hz * self.time_s)

    def make_tone(self, f0_hz, partial_count):
        """Return the sum of the harmonics h below Nyquist, with amplitudes proportional to 1/h."""
        return sum(self.make_sine(h * f0_hz, 0.3 / h) for h in range(1, partial_count + 1) if h * f0_hz < self.rate / 2)

    def make_noise(self, std=0.1):
        return np.random.default_rng(0).normal(0, std, len(self.time_s))

    def apply_gain_curve(self, samples, times_s, gains):
        return samples * np.interp(self.time_s, times_s, gains)

    @property
    def three_harmonics(self):
        return self.make_tone(440, 3)

    @property
    def triangle_envelope(self):
        return self.apply_gain_curve(self.make_sine(1000), [0, 0.5, 2], [0, 1, 0])


@pytest.fixture(scope="session")
def signals():
    return SignalFactory()
