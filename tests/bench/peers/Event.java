import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.time.Instant;
import java.util.Arrays;
import java.util.List;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.util.Utf8;

/** One message, in any of the benchmark's forms. An instance is reused, and so is all that Avro makes. */
final class Event {
    private static final JsonFactory JSON = new JsonFactory();

    final byte[] faces = new byte[3];
    byte[] gambler, table;
    int dice;
    long time;

    private final GenericDatumReader<GenericRecord> avro;
    private GenericRecord record;
    private BinaryDecoder decoder;
    private boolean sound;

    Event(String schema) {
        var parsed = new Schema.Parser().parse(schema);
        avro = new GenericDatumReader<>(parsed, parsed, new GenericData().setFastReaderEnabled(true));
    }

    /** Returns whether it is a roll. */
    boolean read(byte[] value) {
        dice = 0;
        sound = true;
        try {
            if (value[0] == 0) {
                readAvro(value);
            } else {
                try (JsonParser json = JSON.createParser(value)) {
                    json.nextToken();
                    readObject(json);
                }
            }
        } catch (IOException error) {
            return false;
        }
        return sound;
    }

    private void readObject(JsonParser json) throws IOException {
        for (String field; (field = json.nextFieldName()) != null; ) {
            switch (field) {
                case "gambler_id", "card" -> gambler = json.nextTextValue().getBytes(UTF_8);
                case "table_id", "table" -> table = json.nextTextValue().getBytes(UTF_8);
                case "face" -> add(json.nextIntValue(0));
                case "faces", "dice" -> {
                    json.nextToken();
                    while (json.nextToken() == JsonToken.VALUE_NUMBER_INT) add(json.getIntValue());
                }
                case "ts", "at" -> time = json.nextToken() == JsonToken.VALUE_STRING
                        ? Instant.parse(json.getText()).toEpochMilli()
                        : json.getLongValue();
                case "header", "body" -> {
                    json.nextToken();
                    readObject(json);
                }
                default -> {
                    json.nextToken();
                    json.skipChildren();
                }
            }
        }
    }

    private void readAvro(byte[] value) throws IOException {
        decoder = DecoderFactory.get().binaryDecoder(value, 5, value.length - 5, decoder);
        record = avro.read(record, decoder);
        table = bytesOf((Utf8) record.get(0));
        gambler = bytesOf((Utf8) record.get(1));
        for (Object face : (List<?>) record.get(2)) add((Integer) face);
        time = (Long) record.get(3);
    }

    private void add(int face) {
        sound &= face >= 1 && face <= 6;
        faces[dice++] = (byte) (face - 1);
    }

    private static byte[] bytesOf(Utf8 text) {
        return Arrays.copyOf(text.getBytes(), text.getByteLength());
    }
}
