-- Adds to the measures' sufficient statistics. stats/samples.py does the same in Python. Needs no other file.

-- The exposure, the number of observations, their mean, and their sum of squared deviations from it.
local SAMPLE = '<dddd'

local function measure_names()
  local names = {}
  for _, field in ipairs(redis.call('HKEYS', META)) do names[#names + 1] = field:match('^measure:(.*)') end
  return names
end

-- Chan's update for the mean and variance of two samples together.
local function add_sample(measure, id, exposure, n, mean, m2)
  local field = measure.name .. ':' .. id
  local old = redis.call('HGET', MEASURES, field)
  if old then
    local old_exposure, old_n, old_mean, old_m2 = struct.unpack(SAMPLE, old)
    local weight = measure.by_exposure and exposure or n
    local old_weight = measure.by_exposure and old_exposure or old_n
    local share = weight > 0 and weight / (weight + old_weight) or 0
    local gap = mean - old_mean
    exposure = exposure + old_exposure
    n = n + old_n
    mean = old_mean + gap * share
    m2 = old_m2 + m2 + gap * gap * share * old_weight
  end
  redis.call('HSET', MEASURES, field, struct.pack(SAMPLE, math.max(exposure, 0), n, mean, m2))
end

-- Each of a measure's `samples` is a position among the step's ids, from 0, and the four numbers of a SAMPLE.
local function add_samples(step, turned_away)
  for _, measure in ipairs(step.measures) do
    for _, sample in ipairs(measure.samples) do
      local id = step.ids[sample[1] + 1]
      if not turned_away[id] then add_sample(measure, id, unpack(sample, 2)) end
    end
  end
end
