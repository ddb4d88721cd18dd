import java.nio.ByteBuffer;
import java.time.Instant;
import java.util.Arrays;
import java.util.function.Consumer;

/** One gambler's fixed-lag Viterbi chain: the algorithm of viterbi.py. One instance is reused for all. */
final class Visit {
    record Segment(
            String status, String visit_start, int first_roll, int last_roll, String start, String end,
            int rolls, int[] face_counts, double log_likelihood_ratio) {}

    private static final int LAG = 64;
    private static final long GAP_MS = 600_000;
    private static final int NONE = -1;
    private static final double START = Math.log(0.05 / 0.95);
    private static final double SWAP = Math.log(0.95 / 0.05);
    private static final double SIX = Math.log(0.5 * 6);
    private static final double OTHER = Math.log(0.1 * 6);

    private final ByteBuffer scratch = ByteBuffer.allocate(128 + 4 * LAG);
    /** For each undecided roll, its milliseconds into the visit times 8, plus its face. */
    private final int[] pending = new int[LAG + 1];
    private final int[] counts = new int[6];
    private double lead;
    private long visitStart;
    private int lastTime, decided, waiting, first, start, end;

    /** Returns the state after a throw: a count, then faces from 0. `state` is null for a newcomer. */
    byte[] roll(byte[] state, long time, ByteBuffer dice, Consumer<Segment> out) {
        if (state != null) {
            load(ByteBuffer.wrap(state));
            if (time - visitStart - lastTime > GAP_MS) {
                decide(waiting, lead > 0, out);
                close(out);
                state = null;
            }
        }
        if (state == null) {
            lead = START;
            visitStart = time;
            decided = waiting = 0;
            first = NONE;
        }
        lastTime = (int) (time - visitStart);
        for (int left = dice.get(); left > 0; left--) {
            if (waiting > 0 && (lead > SWAP || lead <= -SWAP)) {
                decide(waiting, lead > 0, out);
                lead = Math.copySign(SWAP, lead);
            }
            int face = dice.get();
            lead += face == 5 ? SIX : OTHER;
            pending[waiting++] = lastTime << 3 | face;
            if (waiting > LAG) decide(1, lead > 0, out);
        }
        return save();
    }

    private void decide(int count, boolean loaded, Consumer<Segment> out) {
        if (loaded) {
            boolean opens = first == NONE;
            if (opens) {
                first = decided;
                start = pending[0] >> 3;
                Arrays.fill(counts, 0);
            }
            for (int i = 0; i < count; i++) counts[pending[i] & 7]++;
            end = pending[count - 1] >> 3;
            decided += count;
            if (opens) out.accept(segment("open"));
        } else {
            close(out);
            decided += count;
        }
        waiting -= count;
        System.arraycopy(pending, count, pending, 0, waiting);
    }

    private void close(Consumer<Segment> out) {
        if (first != NONE) out.accept(segment("closed"));
        first = NONE;
    }

    private Segment segment(String status) {
        int rolls = decided - first;
        return new Segment(status, at(0), first, decided - 1, at(start), at(end), rolls, counts.clone(),
                counts[5] * SIX + (rolls - counts[5]) * OTHER);
    }

    private String at(int offset) {
        return Instant.ofEpochMilli(visitStart + offset).toString();
    }

    private void load(ByteBuffer in) {
        lead = in.getDouble();
        visitStart = in.getLong();
        decided = in.getInt();
        first = in.getInt();
        if (first != NONE) {
            start = in.getInt();
            end = in.getInt();
            for (int i = 0; i < 6; i++) counts[i] = in.getInt();
        }
        for (waiting = 0; in.hasRemaining(); waiting++) pending[waiting] = in.getInt();
        lastTime = pending[waiting - 1] >> 3;
    }

    private byte[] save() {
        scratch.clear().putDouble(lead).putLong(visitStart).putInt(decided).putInt(first);
        if (first != NONE) {
            scratch.putInt(start).putInt(end);
            for (int count : counts) scratch.putInt(count);
        }
        for (int i = 0; i < waiting; i++) scratch.putInt(pending[i]);
        return Arrays.copyOf(scratch.array(), scratch.position());
    }
}
