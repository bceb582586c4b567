// Seeded shapes, each with the list of the elements that it should name.
#pragma once

#include <weft/layout.hpp>

#include <random>

namespace test {

struct modelled_shape {
    weft::shape shape;
    std::vector<std::size_t> indexes;

    modelled_shape repeated(std::size_t times, std::size_t stride) const {
        modelled_shape made{shape.repeated(times, stride), {}};
        for (std::size_t i = 0; i < times; ++i)
            for (const std::size_t index : indexes) made.indexes.push_back(index + i * stride);
        return made;
    }

    modelled_shape slice(std::size_t first, std::size_t count) const {
        return {shape.slice(first, count), {indexes.data() + first, indexes.data() + first + count}};
    }
};

class random_shapes {
public:
    explicit random_shapes(unsigned seed) : engine_(seed) {}

    std::size_t up_to(std::size_t most) { return engine_() % (most + 1); }

    // It may be empty, and may name an element twice.
    modelled_shape any(int depth) {
        if (depth == 0) return leaf();
        const modelled_shape inner = any(depth - 1);
        const std::size_t size = inner.indexes.size();
        const std::size_t number = up_to(4);
        modelled_shape made;
        switch (up_to(5)) {
            case 0: return inner.repeated(number + 1, up_to(2 * inner.shape.extent()));
            case 1: return inner.repeated(number, inner.shape.extent() + up_to(1));
            case 2: {
                const std::size_t first = up_to(size);
                return inner.slice(first, up_to(size - first));
            }
            case 3:
                made.shape = inner.shape.scaled(number + 1).shifted(number);
                for (const std::size_t index : inner.indexes)
                    for (std::size_t i = 0; i <= number; ++i)
                        made.indexes.push_back(index * (number + 1) + i + number);
                return made;
            default:
                std::vector<weft::shape> parts;
                for (std::size_t i = 0; i <= number; ++i) {
                    const modelled_shape part = i == 0 ? inner : any(static_cast<int>(up_to(depth - 1)));
                    const std::size_t offset = up_to(1) * weft::shape::joined(parts).extent();
                    parts.push_back(part.shape.shifted(offset));
                    for (const std::size_t index : part.indexes) made.indexes.push_back(index + offset);
                }
                made.shape = weft::shape::joined(parts);
                return made;
        }
    }

    // It names `size` elements, none of them twice.
    modelled_shape distinct(std::size_t size) {
        for (;;) {
            const modelled_shape body = any(2);
            std::vector<std::size_t> sorted = body.indexes;
            std::ranges::sort(sorted);
            if (sorted.empty() || std::ranges::adjacent_find(sorted) != sorted.end()) continue;
            const modelled_shape many =
                body.repeated(size / sorted.size() + 2, body.shape.extent() + up_to(2));
            return many.slice(up_to(sorted.size()), size);
        }
    }

private:
    modelled_shape leaf() {
        const std::size_t kind = up_to(2);
        const std::size_t length = 1 + up_to(3);
        const std::size_t stride = up_to(6);
        weft::shape::sizes offsets(up_to(6));
        weft::shape::sizes lengths(offsets.size());
        modelled_shape made;
        for (std::size_t i = 0; i < offsets.size(); ++i) {
            offsets[i] = kind == 0 ? i * stride : up_to(20);
            lengths[i] = kind == 0 ? length : kind == 1 ? 1 : up_to(4);
            for (std::size_t k = 0; k < lengths[i]; ++k) made.indexes.push_back(offsets[i] + k);
        }
        made.shape = kind == 0   ? weft::shape::strided(offsets.size(), length, stride)
                     : kind == 1 ? weft::shape::indexed(offsets)
                                 : weft::shape::runs(offsets, lengths);
        return made;
    }

    std::mt19937_64 engine_;
};

}  // namespace test
