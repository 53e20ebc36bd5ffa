"""Programs that go beyond what the analyser models, to show that no safe fix does harm."""
