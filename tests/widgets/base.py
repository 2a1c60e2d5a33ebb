from Orange.widgets.tests import base

TIMEOUT = 60_000


class WidgetCase(base.WidgetTest):
    """Orange's widget test, patient enough for a busy machine."""

    def feed(self, widget=None, **inputs):
        """Send signals, by their attribute names, and wait for the work to end."""
        widget = widget or self.widget
        self.send_signals([(getattr(widget.Inputs, name), value) for name, value in inputs.items()], widget=widget)
        self.finish(widget)

    def finish(self, widget=None):
        widget = widget or self.widget
        self.process_events(lambda: widget.task is None, timeout=TIMEOUT)

    def output(self, name, widget=None):
        widget = widget or self.widget
        self.finish(widget)
        return self.get_output(getattr(widget.Outputs, name), widget)

    def messages(self, group="Error", widget=None):
        return " ".join(str(message) for message in getattr(widget or self.widget, group).active)

    def reopened(self):
        """A new widget with this one's settings, as after saving and opening a workflow."""
        stored = self.widget.settingsHandler.pack_data(self.widget)
        return self.create_widget(type(self.widget), stored_settings=stored)

    def report(self):
        self.widget.create_report_html()
        return self.widget.report_html

    def test_minimum_size(self):
        """It fits a 1366 × 768 laptop."""
        if getattr(self, "widget", None) is not None:
            size = self.widget.minimumSizeHint().expandedTo(self.widget.sizeHint())
            assert size.width() <= 1300
            assert size.height() <= 690
