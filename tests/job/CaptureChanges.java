import io.apicurio.registry.utils.converter.avro.AvroData;
import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Base64;
import java.util.Map;
import java.util.Properties;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;

/**
 * Runs Debezium with the properties that its arguments give. For each event it prints "event" and
 * then, in Base64, the key and the value: as JSON without schemas, as JSON with them, and as an
 * Avro schema and body.
 */
public class CaptureChanges {
    static final JsonConverter PLAIN = json(false), WRAPPED = json(true);
    static final AvroData AVRO = new AvroData(10);

    public static void main(String[] arguments) {
        var properties = new Properties();
        for (String each : arguments) {
            properties.setProperty(each.split("=")[0], each.split("=")[1]);
        }
        DebeziumEngine.create(Connect.class)
            .using(properties)
            .notifying(event -> print(event.value()))
            .build()
            .run();
    }

    static JsonConverter json(boolean schemas) {
        var converter = new JsonConverter();
        converter.configure(Map.of("schemas.enable", schemas), false);
        return converter;
    }

    static void print(SourceRecord event) {
        String key = encodings(event.keySchema(), event.key());
        System.out.println("event" + key + encodings(event.valueSchema(), event.value()));
    }

    static String encodings(Schema schema, Object value) {
        if (value == null) {
            return ",,,,";
        }
        var avroSchema = AVRO.fromConnectSchema(schema);
        var avro = new ByteArrayOutputStream();
        try {
            var encoder = EncoderFactory.get().directBinaryEncoder(avro, null);
            new GenericDatumWriter<>(avroSchema).write(AVRO.fromConnectData(schema, value), encoder);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        byte[][] parts = {
            PLAIN.fromConnectData("", schema, value),
            WRAPPED.fromConnectData("", schema, value),
            avroSchema.toString().getBytes(),
            avro.toByteArray(),
        };
        var line = new StringBuilder();
        for (byte[] part : parts) {
            line.append(',').append(Base64.getEncoder().encodeToString(part));
        }
        return line.toString();
    }
}
