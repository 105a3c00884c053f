import com.yahoo.labs.samoa.instances.*;
import java.nio.*;
import java.nio.file.*;
import java.util.*;
import moa.classifiers.Classifier;
import moa.options.ClassOption;

/**
 * Times one of MOA's regressors and prints seconds and MAE. The arguments are a file of doubles
 * (target last), the number of features, the learner in MOA's notation, and the rows to warm up on.
 */
public class MoaPeer {
    public static void main(String[] arguments) throws Exception {
        DoubleBuffer numbers = ByteBuffer.wrap(Files.readAllBytes(Path.of(arguments[0]))).asDoubleBuffer();
        int features = Integer.parseInt(arguments[1]);
        List<Attribute> attributes = new ArrayList<>();
        for (int i = 0; i <= features; i++) attributes.add(new Attribute("a" + i));
        InstancesHeader header = new InstancesHeader(new Instances("rows", attributes, 0));
        header.setClassIndex(features);
        List<Instance> rows = new ArrayList<>();
        while (numbers.hasRemaining()) {
            double[] values = new double[features + 1];
            numbers.get(values);
            Instance row = new DenseInstance(1.0, values);
            row.setDataset(header);
            rows.add(row);
        }
        List<Instance> first = rows.subList(0, Math.min(rows.size(), Integer.parseInt(arguments[3])));
        for (int warmUp = 0; warmUp < 2; warmUp++) run(arguments[2], header, first);
        long start = System.nanoTime();
        double error = run(arguments[2], header, rows);
        System.out.println((System.nanoTime() - start) / 1e9 + " " + error);
        System.exit(0); // an ensemble may leave threads running
    }

    static double run(String learner, InstancesHeader header, List<Instance> rows) throws Exception {
        Classifier model = (Classifier) ClassOption.cliStringToObject(learner, Classifier.class, null);
        model.setModelContext(header);
        model.prepareForUse();
        double error = 0;
        for (Instance row : rows) {
            error += Math.abs(model.getVotesForInstance(row)[0] - row.classValue());
            model.trainOnInstance(row);
        }
        return error / rows.size();
    }
}
