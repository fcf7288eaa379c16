package config

import (
	"slices"
	"strings"
)

const maxCards = 64

// AllCards reports whether devices asks for every card that the driver shows.
func (c *Config) AllCards() bool {
	return len(c.Devices) == 1 && strings.EqualFold(strings.TrimSpace(c.Devices[0]), "all")
}

// Cards is the driver's numbers in devices, or else device. With AllCards, it is the first card.
func (c *Config) Cards() []int {
	if cards, _ := c.listedCards(); len(cards) > 0 {
		return cards
	}
	return []int{c.Device}
}

func (c *Config) listedCards() (cards IntList, err error) {
	if c.AllCards() {
		return nil, nil
	}
	for i, item := range c.Devices {
		first := len(cards)
		if err := cards.extend(item); err != nil {
			return nil, c.Errorf(indexPath("devices", i), "%v; or write all, alone", err)
		}
		if slices.ContainsFunc(cards[first:], func(card int) bool { return card >= maxCards }) {
			return nil, c.Errorf(indexPath("devices", i), "%s is too large; cards run from 0 to %d", quote(item), maxCards-1)
		}
	}
	if len(cards) > maxCards {
		return nil, c.Errorf("devices", "lists %d cards; the limit is %d", len(cards), maxCards)
	}
	return cards, nil
}

func (c *Config) checkDevices() error {
	if len(c.Devices) > 0 && c.Given("device") {
		blamed, _ := c.clash("device", "devices")
		return c.Errorf(blamed, "device and devices are both given; keep one of them, and set that")
	}
	_, err := c.listedCards()
	return err
}
