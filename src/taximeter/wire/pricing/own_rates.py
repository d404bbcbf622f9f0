"""The rates that a user gives."""

from collections.abc import Mapping
from decimal import Decimal, InvalidOperation

from taximeter.errors import UsageError, did_you_mean, warn_once
from taximeter.wire.pricing.tariff import RATE_NAMES, Tariff

_EXAMPLE = "{input: 1, output: 5}, in dollars per million tokens"
_MODEL_PREFIXES = ("anthropic", "openai", "ollama", "local")
_HIGHEST_RATE = 1_000_000
_MOST_DECIMALS = 24
# Other tools list dollars per token. No model costs this much for one token, or this little for a million.
_LOWEST_LIKELY_RATE = Decimal("0.001")


def read_own_rates(prices: object) -> dict[str, Tariff]:
    """Tariffs by `own_name`, or a UsageError."""
    if not isinstance(prices, Mapping):
        raise UsageError(f"prices: expected a mapping from a model's name to its rates, such as my-model: {_EXAMPLE}")
    tariffs = {}
    for model, rates in prices.items():
        if not isinstance(model, str) or not model.strip():
            raise UsageError(f"prices: expected a model's name, got {model!r}")
        if own_name(model) in tariffs:
            raise UsageError(f"prices: {model!r} is given twice")
        tariffs[own_name(model)] = _tariff(f"prices for {model!r}", rates)
    return tariffs


def own_name(model: str) -> str:
    """`openai:My-Model`, as `--model` takes it, and `my-model`, as the wire has it, are one name."""
    name = model.strip().lower()
    prefix, _, rest = name.partition(":")
    return rest if rest and prefix in _MODEL_PREFIXES else name


def _tariff(where: str, rates: object) -> Tariff:
    if not isinstance(rates, Mapping):
        raise UsageError(f"{where}: expected rates such as {_EXAMPLE}; got {rates!r}")
    for name in rates:
        if name not in RATE_NAMES:
            hint = did_you_mean(str(name), RATE_NAMES) or f"; the rates are {', '.join(RATE_NAMES)}"
            raise UsageError(f"{where}: unknown rate {name!r}{hint}")
    amounts = {name: _amount(f"{where}: {name}", rates[name]) for name in RATE_NAMES if name in rates}
    for name in ("input", "output"):
        if name not in amounts:
            raise UsageError(f"{where}: the {name!r} rate is missing; give at least {_EXAMPLE}")
    if 0 < max(amounts.values()) < _LOWEST_LIKELY_RATE:
        warn_once(f"{where} look like dollars per token, but are read as dollars per million tokens")
    return Tariff(amounts)


def _amount(where: str, value: object) -> Decimal:
    try:
        amount = Decimal(str(value).strip().removeprefix("$"))
    except (InvalidOperation, ValueError):
        amount = Decimal("NaN")
    if not amount.is_finite():
        raise UsageError(f"{where} must be a number of dollars per million tokens, got {value!r}")
    if amount < 0:
        raise UsageError(f"{where} must not be negative, got {value}")
    if amount > _HIGHEST_RATE or amount.adjusted() < -_MOST_DECIMALS:
        raise UsageError(f"{where} is out of range for dollars per million tokens, got {value}")
    return amount.copy_abs()
