"""The script that makes the docs' pictures still works."""

import pytest
import screenshots

from support.processes import ROOT


@pytest.mark.slow
def test_it_makes_each_picture_of_the_docs(browser, tmp_path):
    screenshots.make(browser, tmp_path)
    kept = {path.name for path in ROOT.glob("docs/images/*.png")}
    assert {path.name for path in tmp_path.glob("*.png")} == kept
