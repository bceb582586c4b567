// The tuned collectives at the size of a large node, which only simulated processes reach here.
#include "collectives/properties.hpp"
#include "support/simulated_job.hpp"

namespace test {

TEST_CASE("every collective agrees with the oracle at 128 ranks in each of 3 processes" *
          doctest::test_suite("simulated")) {
    for (const hosts placed : {hosts::one, hosts::one_each}) {
        simulate_job({128, 128, 128}, placed, [&](const simulated_process& own) {
            make_set(own).run([&](weft::agent& me) {
                // Larger blocks for each pair of ranks would take gigabytes.
                std::mt19937 script(static_cast<unsigned>(placed));
                for (int kind = 0; kind < collective_count; ++kind) {
                    for (const std::size_t count : {1, 7, 9000}) {
                        const problem asked{static_cast<weft::collective>(kind), me.world().size(), count,
                                            static_cast<int>(script() % me.world().size()), 1};
                        const bool pairwise = asked.kind >= weft::collective::reduce_scatter &&
                                              asked.kind != weft::collective::scan &&
                                              asked.kind != weft::collective::exscan;
                        if (count > 7 && (pairwise || placed == hosts::one_each)) continue;
                        const trial tried(asked, me.world().rank(), me.world().rank() % 2 == 0);
                        tried.call(me.world(), me.world().rank() % 3 == 0).wait();
                        CHECK_MESSAGE(tried.right(), "collective ", kind, " of ", count);
                    }
                }
            });
        });
    }
}

}  // namespace test
