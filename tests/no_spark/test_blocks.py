from hypothesis import given
from hypothesis import strategies as st

from vaws_spark.worker.blocks import BadBlocks, Sealer, check


@st.composite
def shuffles(draw):
    """One bucket's frames in any order, the roots, the bucket, and its blocks in order."""
    buckets = draw(st.integers(1, 9))
    bucket = draw(st.integers(0, buckets - 1))
    frames, roots, expected = [], {}, []
    for mapper in range(draw(st.integers(1, 4))):
        owners = draw(st.lists(st.integers(0, buckets - 1), max_size=6))
        blocks = [(owner, b"%d.%d" % (mapper, i)) for i, owner in enumerate(owners)]
        sealer = Sealer(mapper, buckets)
        frames += [f for f in sealer.frames(blocks) if int.from_bytes(f[1:5], "big") == bucket]
        roots[mapper] = sealer.root
        expected += [block for owner, block in blocks if owner == bucket]
    return draw(st.permutations(frames)), roots, bucket, expected


@given(shuffles(), st.lists(st.binary(max_size=60)))
def test_blocks_are_read_once_and_in_order_whatever_else_arrives(shuffle, noise):
    frames, roots, bucket, expected = shuffle
    assert check([*noise, *frames, *frames], roots, bucket, bytes) == (expected, [])


@given(shuffles(), st.data())
def test_any_flipped_bit_or_withheld_frame_is_noticed(shuffle, data):
    frames, roots, bucket, _ = shuffle
    damaged = bytearray(frames.pop())
    damaged[data.draw(st.integers(6, len(damaged) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    for arrived in (frames, [*frames, bytes(damaged)]):
        blocks, missing = check(arrived, roots, bucket, bytes)
        assert (blocks, len(missing)) == ([], 1)


def test_another_buckets_blocks_are_not_accepted():
    sealer = Sealer(0, 2)
    frames = [frame for frame in sealer.frames([(0, b"a"), (1, b"b")]) if frame[4] == 0]
    assert check(frames, {0: sealer.root}, 1, bytes) == ([], [0])


def test_a_complaint_can_be_read_from_a_traceback():
    assert BadBlocks.parse(f"Traceback...\nBadBlocks: {BadBlocks(3, [1, 20])}\n") == (3, [1, 20])
    assert BadBlocks.parse("ZeroDivisionError") is None
