"""`bcm campaign`: from snapshots to training tables."""

from bcm_likelihood.measuring.box import campaign_from
from bcm_likelihood.settings.box import CampaignSettings
from bcm_likelihood.settings.commands import Campaign
from bcm_likelihood.settings.yaml_files import read_yaml
from measurement.box.campaign import TABLES
from measurement.box.gravity_campaign import GRAVITY_TABLES
from measurement.jobs import on_first_rank
from measurement.ranks import share_cores


def main(given: Campaign) -> None:
    """Measure the nodes that the output folder still lacks, and write its tables."""
    share_cores()
    config = given.config
    written = read_yaml(config)
    named = CampaignSettings.of(written, config, config.parent).output
    folder = given.output or named or config.parent / config.stem
    campaign, settings = campaign_from(written, config.parent)
    campaign.run(folder, settings)
    steps = []
    for kind, names in {"response": TABLES, "gravity": GRAVITY_TABLES}.items():
        if tables := [str(folder / name) for name in names.values() if (folder / name).exists()]:
            steps.append(f"bcm train {' '.join(tables)} -o {folder / kind}")
    on_first_rank(lambda: print("Done. Next:", "\n  and: ".join(steps)))
