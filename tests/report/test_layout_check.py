"""The `find_layout_faults` fixture, on which the layout tests of all pages depend."""


def test_each_kind_of_fault_is_found(find_layout_faults):
    faults = find_layout_faults("""
        <p style="width: 500px">wide</p>
        <p style="color: #aaa">faint</p>
        <p style="font-size: 8px">tiny</p>
        <p style="width: 20px; overflow: hidden">truncated</p>
        <p style="width: 20px; overflow-wrap: anywhere">wrapped</p>
        <p>first<span style="margin-left: -15px">second</span></p>
    """)
    prefix = "390 px, dark: "
    assert [fault.removeprefix(prefix) for fault in faults if fault.startswith(prefix)] == [
        "the page is 508 px wide",
        "the background does not match the color scheme",
        '"faint" has contrast 2.3',
        '"tiny" has font size 8 px',
        '"truncated" is clipped',
        '"wrapped" is broken in a narrow column',
        '"first" overlaps "second"',
    ]
