// weft::mpi and weft::trace, in two processes.
#include <weft/mpi.hpp>
#include <weft/trace.hpp>

#include "expect.hpp"

#include <set>
#include <sstream>

struct untagged : weft::default_profile {
    static constexpr bool tags = false;
};
using traced_set = weft::basic_endpoint_set<weft::tracing_profile>;

void trace(weft::basic_agent<weft::tracing_profile>& me) {
    weft::timeline& own = me.endpoint().observer();
    own.name = "solver";
    own.mark("solve");
    const int rank = me.world().rank();
    int value = rank;
    rank == 0 ? me.world().send(value, 1, 3) : void(me.world().recv(value, 0, 3));
    expect(value == 0 && own.labels.at(0).text == "solve" && own.spans.size() == 1);
    const auto [op, start, end] = own.spans[0];
    expect(op.peer == 1 - rank && op.tag == 3 && op.transport != weft::transport::in_process && start <= end);

    std::stringstream out;
    weft::write_trace(me.world(), out);
    if (rank != 0) return expect(out.str().empty());
    std::multiset<std::string> phases;
    for (const auto all = nlohmann::json::parse(out); const auto& event : all["traceEvents"])
        phases.insert(event["ph"].get<std::string>());
    expect(phases.count("i") == 2 && phases.count("s") == 1 && phases.count("f") == 1);
    expect(out.str().find("solver") != std::string::npos);
}

int main(int argc, char** argv) {
    expect(throws(weft::errc::bootstrap_failed, [] { weft::mpi_bootstrap(MPI_COMM_WORLD); }));
    MPI_Init(&argc, &argv);
    const weft::bootstrap job = weft::mpi_bootstrap(MPI_COMM_WORLD);
    expect(job.size == 2);
    traced_set(job, 1).run(trace);
    const auto disagree = [&] {
        job.rank == 0 ? void(traced_set(job, 1)) : void(weft::basic_endpoint_set<untagged>(job, 1));
    };
    expect(throws(weft::errc::mismatch, disagree, "`tags`"));
    MPI_Finalize();
}
