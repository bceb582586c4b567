// The arithmetic of examples/heat.cpp, for a plate that two ranks share by rows.
#pragma once

#include <cmath>
#include <numbers>
#include <span>
#include <vector>

namespace bench {

class half_plate {
public:
    half_plate(std::size_t cells, int side) : width_(cells + 2), rows_(cells / 2), side_(side) {
        for (std::size_t y = 0; y < rows_ + 2; ++y) {
            for (std::size_t x = 0; x < width_; ++x)
                start_.push_back(std::sin(angle_ * double(y + side * rows_)) * std::sin(angle_ * double(x)));
        }
    }

    void restart() {
        now_ = next_ = start_;
        steps_ = 0;
    }

    // The row that the other side needs, and the place for the one that it sends.
    std::span<const double> edge() { return row(side_ == 0 ? rows_ : 1); }
    std::span<double> ghost() { return row(side_ == 0 ? rows_ + 1 : 0); }

    // Returns how much this side's hottest cell cooled.
    [[gnu::noinline]] double step() {
        const std::size_t width = width_;
        for (std::size_t y = 1; y <= rows_; ++y) {
            const double* const from = row(y).data();
            double* const to = &next_[y * width];
            for (std::size_t x = 1; x + 1 < width; ++x)
                to[x] = from[x] + alpha * (from[x - 1] + from[x + 1] + *(from + x - width) + from[x + width] -
                                           4 * from[x]);
        }
        now_.swap(next_);
        ++steps_;
        return next_[middle()] - now_[middle()];
    }

    bool is_analytic() const {
        const double decay = std::exp(-2 * angle_ * angle_ * alpha * double(steps_));
        return std::abs(now_[middle()] / (decay * start_[middle()]) - 1) < 0.01;
    }

private:
    static constexpr double alpha = 0.2;

    std::span<double> row(std::size_t y) { return std::span(now_).subspan(y * width_, width_); }
    std::size_t middle() const { return (side_ == 0 ? rows_ : 1) * width_ + width_ / 2; }

    std::size_t width_;
    std::size_t rows_;
    int side_;
    double angle_ = std::numbers::pi / double(width_ - 1);
    long steps_ = 0;
    std::vector<double> start_;
    std::vector<double> now_;
    std::vector<double> next_;
};

}  // namespace bench
