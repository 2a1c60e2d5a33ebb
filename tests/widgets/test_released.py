"""What workflows that were saved with a released version refer to."""

import json
from pathlib import Path

from orangecanvas.utils import name_lookup

from tests.widgets.base import WidgetCase

RELEASED = json.loads((Path(__file__).parents[1] / "fixtures" / "widgets-0.1.0.json").read_text("utf-8"))


class TestReleased(WidgetCase):
    def test_widgets_keep_their_names_signals_and_settings(self):
        for name, released in RELEASED.items():
            widget = self.create_widget(name_lookup(name), stored_settings=dict(released["settings"]))
            for kind in ("Inputs", "Outputs"):
                signals = released[kind.lower()]
                assert {key: getattr(getattr(widget, kind), key).name for key in signals} == signals
            assert released["settings"].items() <= widget.settingsHandler.pack_data(widget).items(), name
            assert not self.messages(widget=widget) or "pyxccd" in self.messages(widget=widget)
