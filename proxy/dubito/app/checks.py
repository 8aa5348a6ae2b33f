"""What settings must hold before Dubito listens with them."""

from dubito.app.settings import Settings
from dubito.core.errors import SetupError
from dubito.server.hosting import is_loopback
from dubito.upstream.upstream import matches


def require_upstream(settings: Settings) -> None:
    if not settings.upstreams:
        raise SetupError("No upstream is set. Give --upstream URL, DUBITO_UPSTREAM, or a --config file")


def require_servable(settings: Settings) -> None:
    require_upstream(settings)
    for path, policy in settings.each_policy():
        stronger = policy.escalate_to if policy.action == "escalate" else None
        for name, model in (("escalate_to", stronger), ("clarifier_model", policy.clarifier_model)):
            if model and not any(matches(each.models, model) for each in settings.upstreams.values()):
                raise SetupError(
                    f"No upstream serves {'.'.join(path)}.{name}. Add it to an upstream's models"
                )
    if settings.keys or settings.allow_anonymous or is_loopback(settings.host):
        return
    for name, upstream in settings.upstreams.items():
        if upstream.has_credential:
            raise SetupError(
                f"On {settings.host}, whoever can connect could spend the key of the upstream '{name}'. "
                "Give clients their own under `keys`, listen on 127.0.0.1, or set allow_anonymous: true"
            )
