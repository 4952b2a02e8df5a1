"""Arm core types by implementer and part number, with a rough order of speed.

The rank orders only the cores that share a chip, and only when sysfs gives no capacity.
"""

_ARM = 0x41
_NVIDIA = 0x4E
_QUALCOMM = 0x51
_SAMSUNG = 0x53

KINDS: dict[tuple[int, int], tuple[str, int | None]] = {
    (_ARM, 0xC07): ("Cortex-A7", 1),
    (_ARM, 0xD04): ("Cortex-A35", 2),
    (_ARM, 0xD03): ("Cortex-A53", 3),
    (_ARM, 0xD05): ("Cortex-A55", 4),
    (_ARM, 0xD46): ("Cortex-A510", 5),
    (_ARM, 0xD80): ("Cortex-A520", 6),
    (_ARM, 0xC0E): ("Cortex-A17", 10),
    (_ARM, 0xC0F): ("Cortex-A15", 10),
    (_ARM, 0xD07): ("Cortex-A57", 11),
    (_ARM, 0xD08): ("Cortex-A72", 12),
    (_ARM, 0xD09): ("Cortex-A73", 13),
    (_ARM, 0xD0A): ("Cortex-A75", 14),
    (_ARM, 0xD0B): ("Cortex-A76", 15),
    (_ARM, 0xD0D): ("Cortex-A77", 16),
    (_ARM, 0xD41): ("Cortex-A78", 17),
    (_ARM, 0xD42): ("Cortex-A78AE", 17),
    (_ARM, 0xD4B): ("Cortex-A78C", 17),
    (_ARM, 0xD47): ("Cortex-A710", 18),
    (_ARM, 0xD4D): ("Cortex-A715", 19),
    (_ARM, 0xD81): ("Cortex-A720", 20),
    (_ARM, 0xD87): ("Cortex-A725", 21),
    (_ARM, 0xD44): ("Cortex-X1", 30),
    (_ARM, 0xD4C): ("Cortex-X1C", 30),
    (_ARM, 0xD48): ("Cortex-X2", 31),
    (_ARM, 0xD4E): ("Cortex-X3", 32),
    (_ARM, 0xD82): ("Cortex-X4", 33),
    (_ARM, 0xD85): ("Cortex-X925", 34),
    (_ARM, 0xD0C): ("Neoverse-N1", None),
    (_ARM, 0xD40): ("Neoverse-V1", None),
    (_ARM, 0xD49): ("Neoverse-N2", None),
    (_ARM, 0xD4F): ("Neoverse-V2", None),
    (_NVIDIA, 0x003): ("Denver 2", None),
    (_NVIDIA, 0x004): ("Carmel", None),
    (_QUALCOMM, 0x001): ("Oryon", None),
    (_QUALCOMM, 0x201): ("Kryo", None),
    (_QUALCOMM, 0x205): ("Kryo", None),
    (_QUALCOMM, 0x801): ("Kryo 2xx Silver", 3),
    (_QUALCOMM, 0x803): ("Kryo 3xx Silver", 4),
    (_QUALCOMM, 0x805): ("Kryo 4xx Silver", 4),
    (_QUALCOMM, 0x800): ("Kryo 2xx Gold", 13),
    (_QUALCOMM, 0x802): ("Kryo 3xx Gold", 14),
    (_QUALCOMM, 0x804): ("Kryo 4xx Gold", 15),
    (_SAMSUNG, 0x001): ("Exynos M1", 25),
    (_SAMSUNG, 0x002): ("Exynos M3", 26),
    (_SAMSUNG, 0x003): ("Exynos M4", 27),
    (_SAMSUNG, 0x004): ("Exynos M5", 28),
}
