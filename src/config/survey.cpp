#include "config/survey.h"

#include "config/model.h"

namespace tinyenc::config {

Survey survey(int n_inputs, const Value& encoding, const Value& network) {
  Report report;
  Reader encoding_reader(encoding, "encoding", report);
  const Part part = read_whole_encoding(encoding_reader, n_inputs);
  if (!network.is(Value::Type::Null)) {
    Reader network_reader(network, "network", report);
    const NetworkShape shape = read_network(network_reader, 0);
    if (n_inputs > 0 && encoding_reader.ok() && network_reader.ok()) {
      shape.check_encoding(network_reader, part);
    }
  }
  report.conclude(/*strict=*/false);
  return std::move(report.survey);
}

Encoding revised(const Encoding& encoding, Revision revision) {
  const int n_inputs = int(encoding.n_input_dims());
  const Value config = parse_json(encoding.hyperparams(), "encoding");
  Report report;
  report.revision = std::move(revision);
  Reader reader(config, "encoding", report);
  Part part = read_whole_encoding(reader, n_inputs);
  report.conclude(/*strict=*/false);
  return finished(part, reader, n_inputs, encoding.alignment())
      .with_max_level(encoding.max_level());
}

}  // namespace tinyenc::config
